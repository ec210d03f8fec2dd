package clonelib

import (
	"bytes"
	"debug/elf"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestEachBuildReplacesOnlyItsCallsAndNeedsNoLibrary(t *testing.T) {
	for file, machine := range map[string]elf.Machine{"amd64.so": elf.EM_X86_64, "arm64.so": elf.EM_AARCH64} {
		t.Run(file, func(t *testing.T) {
			content, err := builds.ReadFile(file)
			expect.NoError(t, err)
			library, err := elf.NewFile(bytes.NewReader(content))
			expect.NoError(t, err)
			expect.Equal(t, "the type", library.Type, elf.ET_DYN)
			expect.Equal(t, "the machine", library.Machine, machine)

			needed, err := library.ImportedLibraries()
			expect.NoError(t, err)
			expect.Equal(t, "the libraries that it needs", strings.Join(needed, " "), "")
			symbols, err := library.DynamicSymbols()
			expect.NoError(t, err)
			var exported []string
			for _, symbol := range symbols {
				if symbol.Section != elf.SHN_UNDEF && elf.ST_BIND(symbol.Info) != elf.STB_LOCAL {
					exported = append(exported, symbol.Name)
				}
				expect.Equal(t, "the release of libc that "+symbol.Name+" needs", symbol.Version, "")
			}
			slices.Sort(exported)
			expect.Equal(t, "what it exports", strings.Join(exported, " "), "clone execve mount open open64 sched_setaffinity")
		})
	}
}

func TestSlurmdsCloneWorksWithoutTheCapability(t *testing.T) {
	if _, err := exec.LookPath("gcc"); err != nil || runtime.GOARCH != "amd64" {
		t.Skip("this needs gcc on amd64")
	}
	dir := t.TempDir()
	content, err := Content()
	expect.NoError(t, err)
	expect.WriteFile(t, dir+"/clone.so", string(content))
	build := exec.CommandContext(t.Context(), "gcc", "-x", "c", "-o", dir+"/cloner", "-")
	build.Stdin = strings.NewReader(expect.ReadFile(t, "testdata/cloner.c"))
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	program := []string{dir + "/cloner"}
	if os.Geteuid() == 0 {
		program = append([]string{"setpriv", "--bounding-set=-sys_admin", "--inh-caps=-sys_admin"}, program...)
	}

	const refused = "clone: Operation not permitted"
	for name, c := range map[string]struct {
		environment, args []string
		want              string
	}{
		"without the library":  {nil, nil, refused},
		"with the library":     {With(nil, dir+"/clone.so"), nil, "child: 7, parent's mount: -1"},
		"for other namespaces": {With(nil, dir+"/clone.so"), []string{"other"}, refused},
	} {
		t.Run(name, func(t *testing.T) {
			command := exec.CommandContext(t.Context(), program[0], slices.Concat(program[1:], c.args)...)
			command.Env = append([]string{"LC_ALL=C"}, c.environment...)
			output, err := command.CombinedOutput()
			expect.Equal(t, "the output", string(output), c.want)
			expect.NoError(t, err)
		})
	}
}

func TestTheLibraryIsLoadedBesideTheContainersOwn(t *testing.T) {
	for own, want := range map[string]string{
		"A=b":                  "A=b LD_PRELOAD=/l.so",
		"LD_PRELOAD=/a.so A=b": "LD_PRELOAD=/l.so:/a.so A=b",
		"LD_PRELOAD=/l.so":     "LD_PRELOAD=/l.so",
		"LD_PRELOAD=":          "LD_PRELOAD=/l.so",
		"LD_PRELOADED=a":       "LD_PRELOADED=a LD_PRELOAD=/l.so",
	} {
		t.Run(own, func(t *testing.T) {
			environment := strings.Fields(own)
			expect.Equal(t, "the result", strings.Join(With(environment, "/l.so"), " "), want)
			expect.Equal(t, "the original", strings.Join(environment, " "), own)
		})
	}
}

func TestOnlyASlurmstepdWithoutCoresOfItsOwnDoesNotPin(t *testing.T) {
	dir := t.TempDir()
	content, err := Content()
	expect.NoError(t, err)
	expect.WriteFile(t, dir+"/l.so", string(content))
	run := func(program, name, variable string, args ...string) string {
		command := exec.CommandContext(t.Context(), program, args...)
		command.Args[0], command.Env = name, With([]string{variable}, dir+"/l.so")
		output, _ := command.CombinedOutput()
		return string(output)
	}
	for _, c := range []struct {
		name, variable string
		pins           bool
	}{{"slurmstepd", "A=b", false}, {"slurmstepd", api.PinVariable + "=true", true}, {"slurmd", "A=b", true}} {
		t.Run(c.name+" "+c.variable, func(t *testing.T) {
			// No machine here has that CPU, so a real call fails.
			expect.Equal(t, "whether it sets the affinity", run("taskset", c.name, c.variable, "--cpu-list", "1023", "/bin/echo", "-n", "ran") != "ran", c.pins)
			expect.WriteFile(t, dir+"/cpuset.cpus", "")
			run("bash", c.name, c.variable, "-c", "echo 0 > "+dir+"/cpuset.cpus")
			expect.Equal(t, "whether it writes the cpuset", expect.ReadFile(t, dir+"/cpuset.cpus") != "", c.pins)
		})
	}
}

func TestOnlySlurmstepdAddsTheMPSVariables(t *testing.T) {
	library := t.TempDir() + "/l.so"
	content, err := Content()
	expect.NoError(t, err)
	expect.WriteFile(t, library, string(content))
	const pipe = "CUDA_MPS_PIPE_DIRECTORY=/mps/pipe"
	for name, c := range map[string]struct{ program, script, want string }{
		"a job without them":        {"slurmstepd", "exec -c /usr/bin/env", pipe},
		"a job with its own":        {"slurmstepd", "CUDA_MPS_PIPE_DIRECTORY=/own exec /usr/bin/env", "CUDA_MPS_PIPE_DIRECTORY=/own"},
		"a job with a longer name":  {"slurmstepd", "unset CUDA_MPS_PIPE_DIRECTORY; CUDA_MPS_PIPE_DIRECTORY_2=x exec /usr/bin/env", "CUDA_MPS_PIPE_DIRECTORY_2=x " + pipe},
		"a child of another daemon": {"slurmd", "exec -c /usr/bin/env", ""},
	} {
		t.Run(name, func(t *testing.T) {
			command := exec.CommandContext(t.Context(), "bash", "-c", "unset CUDA_OTHER; "+c.script)
			command.Args[0], command.Env = c.program, With([]string{pipe, "CUDA_OTHER=1"}, library)
			output, err := command.Output()
			expect.NoError(t, err)
			ofCUDA := slices.DeleteFunc(strings.Fields(string(output)), func(variable string) bool { return !strings.HasPrefix(variable, "CUDA_") })
			expect.Equal(t, "the variables", strings.Join(ofCUDA, " "), c.want)
		})
	}
}
