package guard

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/slurmgate/slurmgate/internal/agent/cgroup"
	"github.com/slurmgate/slurmgate/internal/agent/process"
	"github.com/slurmgate/slurmgate/test/expect"
)

const mebibyte = 1 << 20

// rig has real processes, and files in place of a cgroup. Its /proc shows only the processes that it has started.
type rig struct {
	*Guard
	t          testing.TB
	dir        string
	log, slurm expect.Buffer
	asked      sync.Map
}

// newRig has a limit of 600 MiB, and so a margin of 54.
func newRig(t testing.TB) *rig {
	r := &rig{t: t, dir: t.TempDir()}
	r.Guard = &Guard{
		Cgroup: cgroup.Dir(t.TempDir()), Proc: process.Table(t.TempDir()), Slurm: r, Log: log.New(&r.log, "", 0), Request: 600 * mebibyte,
		StepProgram: r.dir + "/slurmstepd", Mounts: []string{t.TempDir()}, OnJobs: func([]string) {},
		jobs: map[string]*job{}, users: map[int]bool{},
	}
	expect.NoError(t, os.Symlink("/proc/self", filepath.Join(string(r.Proc), "self")))
	expect.NoError(t, os.Symlink("/bin/bash", r.StepProgram))
	r.set("memory.max", fmt.Sprint(600*mebibyte))
	r.hold(0, 0)
	return r
}

func (r *rig) set(file, content string) {
	expect.WriteFile(r.t, filepath.Join(string(r.Cgroup), file), content+"\n")
}

// hold fills the rest of the limit with page cache.
func (r *rig) hold(held, shared int) {
	r.set("memory.stat", fmt.Sprintf("shmem %d\ninactive_file %d\nactive_file %d", shared*mebibyte, (599-held)*mebibyte, mebibyte))
	r.set("memory.current", fmt.Sprint(600*mebibyte))
}

func (r *rig) MemoryOf(_ context.Context, job string) (int64, error) {
	asked, _ := r.asked.Load(job)
	return asked.(int64), nil
}

func (r *rig) Cancel(_ context.Context, job, reason string) error {
	fmt.Fprintf(&r.slurm, "%s: %s\n", job, reason)
	return nil
}

// start runs a script under a step daemon, or as no job. Each process that is to count prints its id, and the script then prints "ready".
func (r *rig) start(id string, asked int64, script string) (pids []int) {
	command := exec.Command(r.StepProgram, "-c", script+"\nsleep 1000") //nolint:noctx // The cleanup ends it.
	command.Args[0], command.Dir, command.SysProcAttr = "slurmstepd: ["+id+".batch]", r.Mounts[0], &syscall.SysProcAttr{Setpgid: true}
	output, err := os.OpenFile(r.dir+"/"+id+".out", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	expect.NoError(r.t, err)
	defer output.Close()
	command.Stderr = output
	ids, err := command.StdoutPipe()
	expect.NoError(r.t, err)
	expect.NoError(r.t, command.Start())
	r.t.Cleanup(func() { _, _ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL), command.Wait() })
	show := func(pid any) {
		expect.NoError(r.t, os.Symlink(fmt.Sprint("/proc/", pid), fmt.Sprint(r.Proc, "/", pid)))
	}
	if id != "" {
		show(command.Process.Pid)
		r.asked.Store(id, asked*mebibyte)
		r.jobs[id] = &job{id: id, asked: asked * mebibyte, inquired: true, since: time.Now().Add(-time.Second)}
	}
	for lines := bufio.NewScanner(ids); lines.Scan() && lines.Text() != "ready"; {
		var pid int
		_, err := fmt.Sscan(lines.Text(), &pid)
		expect.NoError(r.t, err)
		show(pid)
		pids = append(pids, pid)
	}
	return pids
}

// uses is a script whose process takes some MiB, and then makes forks that share them.
func uses(mebibytes, forks int) string {
	return fmt.Sprintf(`perl -e '$| = 1; $_ = "x"; $_ x= %d << 20; print "$$\n"; for (1 .. %d) { $p = fork or sleep; print "$p\n" } print "ready\n"; sleep'`, mebibytes, forks)
}

// relieves returns what the guard has told Slurm.
func (r *rig) relieves(want bool) string {
	r.t.Helper()
	p := r.measure()
	expect.Equal(r.t, "whether something was ended", p.isShort() && r.relieve(r.t.Context(), p, true), want)
	r.ending.Wait()
	return r.slurm.String()
}

func (r *rig) expectRunning(what string, pids []int, want bool) {
	r.t.Helper()
	for _, pid := range pids {
		expect.EventuallyEqual(r.t, "whether "+what+" runs", func() bool { return r.Proc.Runs(pid) }, want)
	}
}

func TestTheJobThatIsFurthestOverEndsAndIsToldWhy(t *testing.T) {
	r := newRig(t)
	largest, forking, little, far := r.start("1", 100, uses(90, 0)), r.start("2", 50, uses(40, 5)), r.start("3", 10, uses(20, 0)), r.start("4", 10, uses(50, 1))
	r.hold(540, 0)
	r.relieves(false)
	r.hold(550, 0)
	const reason = "slurmgate: out of memory: the worker has only 50 of 600 MiB left; ending job 4, which asked for 10 MiB there and uses at least 5"
	expect.Contains(t, r.relieves(true), "4: "+reason)
	expect.Contains(t, expect.ReadFile(t, r.dir+"/4.out"), reason)
	r.expectRunning("the offender", far, false)
	r.expectRunning("another job", append(append(largest, forking...), little...), true)
}

func TestAJobWithinItsRequestEndsOnlyToSaveTheOthers(t *testing.T) {
	r := newRig(t)
	tight, loose := r.start("1", 40, uses(30, 0)), r.start("2", 100, uses(50, 0))
	r.hold(580, 0)
	r.relieves(false)
	r.hold(590, 0)
	r.relieves(true)
	r.expectRunning("the job that is closest to its request", tight, false)
	r.expectRunning("the other", loose, true)
}

func TestUntilSlurmHasAnsweredAJobsVariablesSayWhatItAskedFor(t *testing.T) {
	r := newRig(t)
	large := r.start("1", 0, "SLURM_MEM_PER_CPU=40 SLURM_CPUS_ON_NODE=2 "+uses(70, 0))
	r.start("2", 0, "SLURM_MEM_PER_NODE=10 "+uses(30, 0))
	r.hold(550, 0)
	expect.Contains(t, r.relieves(true), "ending job 2, which asked for 10 MiB")
	r.expectRunning("the larger job", large, true)
}

func TestAProcessOfNoJobEndsInPlaceOfAJob(t *testing.T) {
	r := newRig(t)
	job := r.start("1", 10, uses(20, 0))
	small, large := r.start("", 0, uses(30, 0)), r.start("", 0, uses(100, 0))
	r.hold(550, 0)
	expect.Equal(t, "what Slurm was told", r.relieves(true), "")
	r.expectRunning("the large process", large, false)
	r.expectRunning("another", append(job, small...), true)
}

func TestADaemonCountsForItsJob(t *testing.T) {
	r := newRig(t)
	job := r.start("1", 10, uses(1, 0))
	daemon := r.start("", 0, "SLURM_JOB_ID=1 "+uses(30, 0))
	r.hold(550, 0)
	expect.Contains(t, r.relieves(true), "ending job 1,")
	r.expectRunning("the job", append(job, daemon...), false)
}

func TestFilesInMemoryCountAndGoWithTheirJob(t *testing.T) {
	r := newRig(t)
	honest := r.start("1", 50, "head -c 30M /dev/zero > kept; "+uses(1, 0)+" < kept")
	writer := r.start("2", 10, `perl -e '$| = 1; open F, ">big"; print F "x" x 1e6 for 1 .. 40; close F; print "$$\nready\n"; sleep'`)
	r.hold(550, 70)
	expect.Contains(t, r.relieves(true), "ending job 2,")
	r.expectRunning("the writer", writer, false)
	r.expectRunning("the other job", honest, true)
	left, _ := filepath.Glob(r.Mounts[0] + "/*")
	expect.Equal(t, "the files", strings.Join(left, " "), r.Mounts[0]+"/kept")
}

func TestFilesThatEndedJobsHaveLeftGoBeforeAJob(t *testing.T) {
	for name, hadJob := range map[string]bool{"of a job's user": true, "of another container's user": false} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			expect.WriteFile(t, r.Mounts[0]+"/old", strings.Repeat("x", 40*mebibyte))
			job := r.start("1", 50, uses(1, 0))
			r.users[os.Getuid()], r.jobs["1"].since = hadJob, time.Now().Add(time.Minute)
			r.hold(550, 40)
			r.relieves(hadJob)
			_, err := os.Stat(r.Mounts[0] + "/old")
			expect.Equal(t, "whether the file is gone", err != nil, hadJob)
			r.expectRunning("the job", job, true)
		})
	}
}

func TestAMachineThatRunsOutCountsOnlyOverTheRequest(t *testing.T) {
	for _, c := range []struct {
		limit                    string
		request, held, available int64
		short                    bool
	}{
		{"max", 0, 500, 4000, false},
		{"max", 0, 500, 300, true},
		{"max", 550, 500, 300, false},
		{"4294967296", 100, 500, 300, true},
		{"4294967296", 4096, 500, 10, false},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			r := newRig(t)
			r.Request = c.request * mebibyte
			r.set("memory.max", c.limit)
			r.hold(int(c.held), 0)
			expect.WriteFile(t, string(r.Proc)+"/meminfo", fmt.Sprintf("MemTotal: 8388608 kB\nMemAvailable: %d kB\n", c.available<<10))
			expect.Equal(t, "whether memory is short", r.measure().isShort(), c.short)
			expect.Equal(t, "whether a job within its request may go", r.measure().isDire(), false)
		})
	}
}

func TestPausedJobsGoOnUnlessTheyWereSuspended(t *testing.T) {
	r := newRig(t)
	// As slurmstepd does, the shell gives its child a process group.
	running, suspended := r.start("1", 100, "set -m; "+uses(1, 1)+" & wait"), r.start("2", 100, "set -m; "+uses(1, 0)+" & wait")
	r.listJobs()
	stopped := func(what string, pid int, want bool) {
		expect.EventuallyEqual(t, "whether "+what+" is stopped", func() bool { return r.Proc.IsStopped(pid) }, want)
	}
	defer func() {
		_, _ = syscall.Kill(-running[0], syscall.SIGKILL), syscall.Kill(-suspended[0], syscall.SIGKILL)
	}()
	expect.NoError(t, syscall.Kill(suspended[0], syscall.SIGSTOP))
	stopped("the suspended job", suspended[0], true)
	resume := r.pauseJobs()
	stopped("the other job's fork", running[1], true)
	resume()
	stopped("the other job's fork", running[1], false)
	stopped("the suspended job", suspended[0], true)
}

func TestTheRunningGuardAsksSlurmAndActs(t *testing.T) {
	r := newRig(t)
	honest, offender := r.start("1", 100, uses(60, 0)), r.start("2", 10, uses(30, 0))
	var told expect.Buffer
	r.OnJobs = func(ids []string) { fmt.Fprint(&told, ids) }
	var running sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	running.Go(func() { r.Run(ctx) })
	defer running.Wait()
	defer stop()
	expect.Eventually(t, "[1 2]", told.String)
	expect.EventuallyEqual(t, "the sum of the requests", func() int64 {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.jobs["1"].asked + r.jobs["2"].asked
	}, 110*mebibyte)
	r.hold(550, 0)
	r.expectRunning("the offender", offender, false)
	expect.Eventually(t, "ending job 2,", r.slurm.String)
	r.expectRunning("the other job", honest, true)
}

// BenchmarkFindingTheOffender is most of the time from the look that finds memory short to the stop of the job.
func BenchmarkFindingTheOffender(b *testing.B) {
	for _, processes := range []int{10, 100, 1000} {
		b.Run(fmt.Sprint(processes, " processes"), func(b *testing.B) {
			r := newRig(b)
			r.start("1", 10_000, uses(1, processes-2))
			r.start("2", 10, uses(50, 0))
			for b.Loop() {
				if worst := furthestOver(r.census(r.measure()), r.Proc); worst.job.id != "2" {
					b.Fatal("the offender is job", worst.job.id)
				}
			}
		})
	}
}
