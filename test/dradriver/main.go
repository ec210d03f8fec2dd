// Command dradriver stands in for the kubelet plugins of the DRA drivers that its arguments name.
// It prepares any claim, and adds no device to a container. The tests publish its ResourceSlices.
package main

import (
	"context"
	"log"
	"net"
	"os"

	"google.golang.org/grpc"
	dra "k8s.io/kubelet/pkg/apis/dra/v1"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

type driver struct {
	registration.UnimplementedRegistrationServer
	dra.UnimplementedDRAPluginServer
	name string
}

func main() {
	failed := make(chan error)
	for _, name := range os.Args[1:] {
		go func() { failed <- driver{name: name}.serve() }()
	}
	log.Fatal(<-failed)
}

func (d driver) serve() error {
	socket := "/var/lib/kubelet/plugins_registry/" + d.name + ".sock"
	if err := os.RemoveAll(socket); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "unix", socket)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	registration.RegisterRegistrationServer(server, d)
	dra.RegisterDRAPluginServer(server, d)
	return server.Serve(listener)
}

func (d driver) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{Type: registration.DRAPlugin, Name: d.name, SupportedVersions: []string{dra.DRAPluginService}}, nil
}

func (d driver) NotifyRegistrationStatus(_ context.Context, status *registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	log.Printf("%s registered: %t %s", d.name, status.PluginRegistered, status.Error)
	return &registration.RegistrationStatusResponse{}, nil
}

func (d driver) NodePrepareResources(_ context.Context, request *dra.NodePrepareResourcesRequest) (*dra.NodePrepareResourcesResponse, error) {
	claims := map[string]*dra.NodePrepareResourceResponse{}
	for _, claim := range request.Claims {
		log.Printf("%s prepared %s/%s", d.name, claim.Namespace, claim.Name)
		claims[claim.Uid] = &dra.NodePrepareResourceResponse{}
	}
	return &dra.NodePrepareResourcesResponse{Claims: claims}, nil
}

func (d driver) NodeUnprepareResources(_ context.Context, request *dra.NodeUnprepareResourcesRequest) (*dra.NodeUnprepareResourcesResponse, error) {
	claims := map[string]*dra.NodeUnprepareResourceResponse{}
	for _, claim := range request.Claims {
		claims[claim.Uid] = &dra.NodeUnprepareResourceResponse{}
	}
	return &dra.NodeUnprepareResourcesResponse{Claims: claims}, nil
}
