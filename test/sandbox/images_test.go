package sandbox

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/slurmgate/slurmgate/test/expect"
)

func TestMakeImagesPushesEachImageForBothArchitectures(t *testing.T) {
	ctx := t.Context()
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	repository := strings.TrimPrefix(server.URL, "http://") + "/team"

	b, err := newBuilder(ctx, func(message string) { t.Log(message) })
	expect.NoError(t, err)
	expect.NoError(t, b.installPackages(ctx, debianPackages))
	w := &imageBuilder{dir: t.TempDir()}
	expect.NoError(t, os.Mkdir(w.scratch(""), 0o700))
	flags := append(w.buildGoImage(ctx, b.root), "--isolation=chroot", "--pull-never")
	expect.NoError(t, w.err)
	storage := w.scratch("storage.conf")
	expect.WriteFile(t, storage, fmt.Sprintf("[storage]\ndriver = 'vfs'\ngraphroot = %q\nrunroot = %q\n", w.scratch("store"), w.scratch("run")))
	t.Setenv("CONTAINERS_STORAGE_CONF", storage)

	_, err = run(ctx, b.root, "make", "images")
	expect.ErrorContains(t, err, "name a repository")
	_, err = run(ctx, b.root, "make", "images", "REGISTRY="+repository, "TAG=v9", "VERSION=v9.8.7", "BUILDER=buildah",
		"BUILD_FLAGS="+strings.Join(flags, " "), "PUSH_FLAGS=--tls-verify=false")
	expect.NoError(t, err)

	for _, program := range []string{"slurmgate", "slurmgate-gate", "slurmgate-source"} {
		for architecture, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
			reference, err := name.ParseReference(repository + "/" + program + ":v9")
			expect.NoError(t, err)
			image, err := remote.Image(reference, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: architecture}))
			expect.NoError(t, err)
			config, err := image.ConfigFile()
			expect.NoError(t, err)
			expect.Equal(t, "the image", fmt.Sprint(config.Architecture, " ", config.Config.User, " ", config.Config.Entrypoint), architecture+" 65532:65532 [/"+program+"]")
			content := fileIn(t, image, program)
			binary, err := elf.NewFile(bytes.NewReader(content))
			expect.NoError(t, err)
			expect.Equal(t, program, binary.Machine, machine)
			expect.Equal(t, program+" has its version", bytes.Contains(content, []byte("v9.8.7")), true)
		}
	}
}

func fileIn(t *testing.T, image v1.Image, path string) []byte {
	t.Helper()
	flat := mutate.Extract(image)
	defer flat.Close()
	for archive := tar.NewReader(flat); ; {
		header, err := archive.Next()
		expect.NoError(t, err)
		if strings.TrimPrefix(header.Name, "/") == path {
			content, err := io.ReadAll(archive)
			expect.NoError(t, err)
			return content
		}
	}
}
