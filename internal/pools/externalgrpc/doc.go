// Package externalgrpc is generated from externalgrpc.proto. Generating it needs
// protoc, protoc-gen-go and protoc-gen-go-grpc on the PATH.
package externalgrpc

//go:generate protoc --go_out=paths=source_relative:. --go-grpc_out=paths=source_relative:. externalgrpc.proto
