package cgroup

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Delegate does what systemd would do for slurmd, which then asks for neither systemd nor D-Bus. It can be repeated.
//
// slurmd looks for its scope beside the cgroup of process 1, so all jobs stay below the container's own limits.
// It names the scope after its node if it was built for several slurmds, as Debian's is.
func (d Dir) Delegate(slice, node string) error {
	if err := d.makeWritable(); err != nil {
		return err
	}
	if err := d.vacate(); err != nil {
		return err
	}
	for _, scope := range []string{"slurmstepd.scope", node + "_slurmstepd.scope"} {
		if err := os.MkdirAll(d.path(slice, scope), 0o755); err != nil { //nolint:gosec // Jobs read their own limits.
			return err
		}
	}
	return Dir(d.path(slice)).enableControllers()
}

// makeWritable uses SYS_ADMIN, if the Pod's author has granted that.
func (d Dir) makeWritable() error {
	err := unix.Access(string(d), unix.W_OK)
	if !errors.Is(err, unix.EROFS) {
		return err
	}
	var capabilities [2]unix.CapUserData
	if unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &capabilities[0]) != nil || capabilities[0].Effective&(1<<unix.CAP_SYS_ADMIN) == 0 {
		return fmt.Errorf("%s is read-only", MountPoint)
	}
	if err := unix.Mount("", MountPoint, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("%s is read-only, and AppArmor or SELinux forbids mounting it again (%w)", MountPoint, err)
	}
	return nil
}

// vacate moves the container's processes into ownLeaf. The runtime then starts hooks and probes there too.
func (d Dir) vacate() (err error) {
	if err := os.MkdirAll(d.path(ownLeaf), 0o755); err != nil { //nolint:gosec // Jobs read their own limits.
		return err
	}
	// A probe may start between the two steps.
	for range 100 {
		for pid := range strings.FieldsSeq(d.read("cgroup.procs")) {
			if err := os.WriteFile(d.path(ownLeaf, "cgroup.procs"), []byte(pid), 0); err != nil && !errors.Is(err, syscall.ESRCH) {
				return err
			}
		}
		if err = d.enableControllers(); !errors.Is(err, syscall.EBUSY) {
			break
		}
	}
	return err
}

func (d Dir) enableControllers() error {
	all := strings.Fields(d.read("cgroup.controllers"))
	return os.WriteFile(d.path("cgroup.subtree_control"), []byte("+"+strings.Join(all, " +")), 0)
}

// MayFilterDevices tries what slurmstepd does to keep a job from other jobs' GPUs: it loads a filter, and attaches it nowhere.
func MayFilterDevices() error {
	const loadOne, exit = 0x1_0000_00b7, 0x95 // The two instructions of a filter that allows all, little-endian.
	program, license := []uint64{loadOne, exit}, []byte{0}
	// This is the start of the kernel's bpf_attr.
	attributes := struct {
		kind, length     uint32
		program, license unsafe.Pointer
	}{unix.BPF_PROG_TYPE_CGROUP_DEVICE, 2, unsafe.Pointer(&program[0]), unsafe.Pointer(&license[0])} //nolint:gosec // The kernel takes addresses.
	fd, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_PROG_LOAD, uintptr(unsafe.Pointer(&attributes)), unsafe.Sizeof(attributes)) //nolint:gosec // As above.
	runtime.KeepAlive(&attributes)
	if errno != 0 {
		return errno
	}
	return unix.Close(int(fd))
}
