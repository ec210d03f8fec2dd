// Package api holds the names that users and other processes see. This package
// has the injected containers, their files and the gate's reason codes; the
// packages below it have the annotations and the labels.
package api
