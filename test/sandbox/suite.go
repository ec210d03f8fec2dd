package sandbox

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Suite is a Debian release, which stands for the Slurm version that it ships.
type Suite string

// The suites.
const (
	Slurm2205 Suite = "bookworm"
	Slurm2411 Suite = "trixie"
	// SlurmLatest is Debian testing, whose packages change every day.
	SlurmLatest Suite = "forky"
)

// Image returns the name of the example's image when it is built on this suite.
func (s Suite) Image() string { return "localhost/slurm:" + string(s) }

// cachePeriod is part of the cache key of a suite's image, so that the image of Debian testing is rebuilt every week.
func (s Suite) cachePeriod(now time.Time) string {
	if s != SlurmLatest {
		return ""
	}
	year, week := now.ISOWeek()
	return fmt.Sprintf("%d-W%d", year, week)
}

// slurmImage builds the example's Dockerfile, on a base that mmdebstrap makes in place of the debian image.
func (b *builder) slurmImage(ctx context.Context, suite Suite) ([]string, error) {
	// A user namespace cannot unpack device nodes.
	options := []string{"--variant=apt", "--skip=output/dev", string(suite)}
	a := artifact{
		name: "slurm-" + string(suite), doing: "building the example's Slurm image on Debian " + string(suite),
		sources: []string{ExampleDir + "/Dockerfile"}, recipe: strings.Join(options, " ") + suite.cachePeriod(time.Now()),
	}
	return b.images(a, func(w *imageBuilder) {
		const base = "localhost/debian:dev"
		w.run(ctx, "mkdir", w.scratch("base"))
		w.run(ctx, slices.Concat(w.mmdebstrap(ctx), options, []string{w.scratch("base/root.tar")})...)
		w.buildText(ctx, base, "FROM scratch\nADD root.tar /\nENV PATH=/usr/sbin:/usr/bin:/sbin:/bin\n", w.scratch("base"))
		example := filepath.Join(b.root, ExampleDir)
		w.build(ctx, suite.Image(), example+"/Dockerfile", example, "--build-arg=BASE="+base)
		w.save(ctx, suite.Image())
	})
}

// mmdebstrap returns the start of a command that installs Debian into a directory or an archive.
func (w *imageBuilder) mmdebstrap(ctx context.Context) []string {
	command := []string{
		"mmdebstrap", "--quiet", "--keyring=/usr/share/keyrings/debian-archive-keyring.gpg",
		"--dpkgopt=path-exclude=/usr/share/doc/*", "--dpkgopt=path-exclude=/usr/share/locale/*", "--dpkgopt=path-exclude=/usr/share/man/*",
	}
	// mmdebstrap does not read the machine's apt settings. Debian testing's index expires
	// after a week, so these two decide whether a mirror that lags behind can be used.
	for setting := range strings.Lines(w.run(ctx, "apt-config", "dump", "Acquire::Check-Valid-Until", "Acquire::Check-Date")) {
		command = append(command, "--aptopt="+strings.TrimSpace(setting))
	}
	return command
}
