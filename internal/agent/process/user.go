package process

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// User is who a process runs as.
type User struct{ UID, GID int }

// Do runs work with the user's rights to files, and no others.
//
// Root needs SYS_PTRACE to look into another user's process, and Pod Security refuses that capability. It also keeps
// a job from leading root to a file that the job could not touch itself. work is left out if the rights cannot be taken.
func (u User) Do(work func()) {
	if u.UID == os.Geteuid() {
		work()
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		// These calls change only this thread, which ends with the goroutine.
		runtime.LockOSThread()
		_ = unix.Setgroups(nil) // The ids below show whether the container may do this.
		_, _ = unix.Setfsgid(u.GID), unix.Setfsuid(u.UID)
		// The kernel has now closed this process's /proc to the Pod's hooks, which write to its log.
		_ = unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0)
		if now, _ := unix.SetfsuidRetUid(-1); now == u.UID {
			work()
		}
	}()
	<-done
}
