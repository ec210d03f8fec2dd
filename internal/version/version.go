// Package version tells which build of slurmgate is running.
package version

import "runtime/debug"

// release is set by the linker in image builds, which have no Git metadata.
var release string

// String returns the release, or the version that the Go toolchain recorded.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
