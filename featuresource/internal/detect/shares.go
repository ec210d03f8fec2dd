package detect

import (
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/featuresource/internal/host"
	"github.com/slurmgate/slurmgate/internal/api/labels"
)

// mountInfo is the table of the host's first process. This process has only its container's.
const mountInfo = "/proc/1/mountinfo"

// remoteTypes has the file systems that may hang, and the kind of those that get a label.
var remoteTypes = map[string]labels.StorageKind{
	"nfs": labels.NFS, "nfs4": labels.NFS, "lustre": labels.Lustre, "gpfs": labels.GPFS, "beegfs": labels.BeeGFS,
	"ceph": labels.Ceph, "fuse.ceph-fuse": labels.Ceph, "wekafs": labels.Weka,
	"afs": "", "autofs": "", "cifs": "", "fuse": "", "panfs": "", "smb3": "",
}

// Mounts that come and go with Pods lie in one of these directories, or have one of these marks in their path.
var (
	podFolders = []string{"/var/lib/kubelet", "/var/lib/docker", "/var/lib/containerd", "/run/containerd", "/run/weka-fs-mounts"}
	podMarks   = []string{"/volumes/kubernetes.io~", "/volume-subpaths/", "/plugins/kubernetes.io/", "/kubelet/pods/", "/kubelet/plugins/"}
)

// mount is a remote file system of the host's own.
type mount struct {
	point string
	kind  labels.StorageKind
}

// shares gives the kinds of shared file system. It reads only the table: a share may hang.
func shares(p *probe) {
	for _, m := range p.mountTable(p) {
		if m.kind != "" {
			p.set(m.kind.Key(), labels.True, mountInfo)
		}
	}
}

// avoidShares keeps the probe off remote file systems, where clusters like to install software.
func (p *probe) avoidShares() {
	// What is wrong with the table is for shares to report.
	for _, m := range p.mountTable(p.newProbe()) {
		// A diskless node has nothing else to read from.
		if m.point != "/" && !slices.Contains(p.Avoid, m.point) {
			p.Avoid = append(p.Avoid, m.point)
		}
	}
}

var unescapeMount = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

func readMounts(p *probe) (mounts []mount) {
	table, ok := p.Read(mountInfo)
	whole := table != "" || !ok
	for line := range strings.Lines(table) {
		// Any number of optional fields come before the lone dash, and the type after it.
		before, after, found := strings.Cut(line, " - ")
		fsType, _, complete := strings.Cut(after, " ")
		whole = whole && found && complete
		kind, remote := remoteTypes[fsType]
		if !remote && !strings.HasPrefix(fsType, "fuse.") {
			continue
		}
		if fields := strings.Fields(before); len(fields) > 4 && !belongsToPod(fields[4]) {
			mounts = append(mounts, mount{unescapeMount.Replace(fields[4]), kind})
		}
	}
	if !whole {
		p.Malformed(mountInfo, "a complete mount table")
	}
	return mounts
}

func belongsToPod(point string) bool {
	return slices.ContainsFunc(podFolders, func(dir string) bool { return host.Within(point, dir) }) ||
		slices.ContainsFunc(podMarks, func(mark string) bool { return strings.Contains(point, mark) })
}
