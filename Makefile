# Static and trimmed, as the images are built, so that all builds share one cache.
export CGO_ENABLED := 0
override GOFLAGS := $(shell go env GOFLAGS) -trimpath
export GOFLAGS

# Property tests are seeded; choose another seed to look further.
export RAPID_SEED ?= 1
FUZZTIME ?= 20s

# For images and dist. BUILDER is docker, podman or buildah; by default the first that works.
export VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
export TAG ?= dev
export PLATFORMS ?= linux/amd64,linux/arm64
export DIST ?= dist

SANDBOXED := ./test/e2e ./test/sandbox
# The tests in the sandbox that only "make soak" runs: they take minutes, or need the cluster for themselves.
ONCE := Survive|LastRelease|UsualMistakes|EverySwitch|FromTheArchive|MungeOverlay|PoolGrows|NodeGroupGrows|RealControllers|MakeImages|NothingIsLeft|OnlyThroughShards
# It runs these on Slurm 22.05 too.
SLOW := $(ONCE)|ThingsGoWrong|AStandbyOpens|ThePodsHardware|MonitorsSignals
# These compare what slurmgate knows of Slurm with the real daemons of each release.
RELEASES := Mutations|RefuseTheDirectories|LoseJustTheJobs
UNIT = $(filter-out $(shell go list $(SANDBOXED)),$(shell go list ./...))

.PHONY: help build images dist manifests docs test test-unit test-race test-e2e test-latest test-node soak soak-slow soak-releases soak-oldest fuzz bench lint demo demo-down

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-12s %s\n", $$1, $$2}' Makefile

build: ## Build the three programs into bin/
	go build -o bin/ ./cmd/...

images: ## Build the images and push them to REGISTRY
	scripts/images

dist: ## Make an archive of the programs and the chart in DIST
	scripts/dist

manifests: ## Generate the kustomize base from the chart
	scripts/manifests

docs: ## Generate the pages of docs/reference from the code
	go run ./test/docs

test: test-unit test-e2e ## Run every test; those in the sandbox need root

test-unit: ## Run the tests that need no sandbox and no root
	go test -parallel 16 $(UNIT)

# The race detector needs cgo. The programs that the tests build stay static.
test-race: ## Run test-unit with the race detector; needs a C compiler
	CGO_ENABLED=1 go test -race -parallel 16 -timeout 20m $(UNIT)

# One cluster at a time. The tests mostly wait, so many can share two cores.
test-e2e: ## Run the tests in the sandbox
	go test -v -count 1 -p 1 -parallel 6 -timeout 30m -skip '$(SLOW)' $(SANDBOXED)

# This is not part of "test", because Debian testing can break it on any day. The resilience tests run no Slurm.
test-latest: ## Run the sandbox's tests on the Slurm of Debian testing, as root
	SLURM_SUITE=forky go test -v -count 1 -parallel 6 -timeout 60m -skip 'Survives|SurviveRandom|SurviveAnUpgrade|LastRelease|PoolGrows|RefuseTheDirectories|LoseJustTheJobs' ./test/e2e

# An emulated machine needs the cores for itself.
test-node: ## Run workers on a virtual machine with cgroup v2, as root
	VM=1 SLURM_SUITE=trixie,forky,bookworm go test -v -count 1 -timeout 120m -run OnARealNode ./test/e2e

soak: soak-slow soak-releases soak-oldest ## Run the slow and the long tests, and the others on Slurm 22.05, as root

soak-slow:
	SOAK=1 go test -v -count 1 -p 1 -parallel 6 -timeout 120m -run '$(SLOW)|Whatever|TestTheExample$$' -skip '$(RELEASES)' ./internal/lifecycle ./webhook/... $(SANDBOXED)

soak-releases:
	SOAK=1 SLURM_SUITE=bookworm,trixie,forky go test -v -count 1 -parallel 6 -timeout 30m -run '$(RELEASES)' ./test/e2e

soak-oldest:
	SLURM_SUITE=bookworm go test -v -count 1 -parallel 6 -timeout 60m -skip '$(ONCE)|$(RELEASES)' ./test/e2e

fuzz: ## Run each fuzz target for FUZZTIME
	@grep -r --include='*_test.go' -oP '^func \KFuzz\w+' . | while IFS=: read -r file target; do \
		go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) "$$(dirname "$$file")" || exit; \
	done

bench: ## Measure, as root, and put the figures into docs/performance.md; PARTS picks some
	go run ./test/bench $(PARTS)

lint: ## Run go vet and golangci-lint on all code
	.ci/lint

demo: ## Run a Slurm job on a sandbox cluster, as root; KEEP=1 leaves it up
	@echo "Building the demo; the first time this takes minutes."
	@go run ./test/demo $(if $(filter-out 0,$(KEEP)),-keep)

demo-down: ## Remove what KEEP=1 left up
	@go run ./test/demo -down
