package reconfigure

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
)

// files are contents, by their path in the controller's container.
type files map[string]string

// digests are the digests of files, by path.
type digests map[string]string

func digestOf(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }

func (f files) digests() digests {
	all := digests{}
	for name, content := range f {
		all[name] = digestOf(content)
	}
	return all
}

// String is one digest for all. Package fmt prints a map in the order of its keys.
func (d digests) String() string { return digestOf(fmt.Sprint(map[string]string(d))) }

// changedFrom returns the paths that are new, different or gone, sorted.
func (d digests) changedFrom(old digests) []string {
	all := slices.AppendSeq(slices.Collect(maps.Keys(d)), maps.Keys(old))
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(name string) bool { return d[name] == old[name] })
}

// opener reads the files as Slurm will once they have replaced old. What no ConfigMap has, it reads from this container.
func (f files) opener(old digests) conf.OpenFunc {
	return func(name string) (io.ReadCloser, error) {
		if content, ok := f[name]; ok {
			return io.NopCloser(strings.NewReader(content)), nil
		}
		if _, removed := old[name]; removed {
			return nil, fs.ErrNotExist
		}
		return conf.OpenFile(name)
	}
}

// readLocal returns those of the named files that this container has.
func readLocal(named ...digests) files {
	local := files{}
	for _, each := range named {
		for name := range each {
			if content, err := os.ReadFile(name); err == nil { //nolint:gosec // The Pod mounts it.
				local[name] = string(content)
			}
		}
	}
	return local
}

// edition is the configuration that the ConfigMaps have at one moment.
type edition struct {
	files   files
	digests digests
	// holder is the ConfigMap with slurm.conf; nil if none has it.
	holder *corev1.ConfigMap
	// found and absent are the names of the ConfigMaps that the Pod mounts there.
	found, absent []string
	// version changes with every write to them.
	version string
}

// mountedConfigMap is a ConfigMap at a directory.
type mountedConfigMap struct {
	corev1.ConfigMapProjection
	dir string
}

// projectionsOf returns the ConfigMaps of a volume.
func projectionsOf(volume corev1.Volume) (all []corev1.ConfigMapProjection) {
	if plain := volume.ConfigMap; plain != nil {
		all = append(all, corev1.ConfigMapProjection{LocalObjectReference: plain.LocalObjectReference, Items: plain.Items})
	}
	if volume.Projected != nil {
		for _, source := range volume.Projected.Sources {
			if source.ConfigMap != nil {
				all = append(all, *source.ConfigMap)
			}
		}
	}
	return all
}

func within(name, dir string) bool {
	return strings.HasPrefix(name+"/", strings.TrimSuffix(dir, "/")+"/")
}

// mountedConfigMaps returns those that the controller's container has in the directory of slurm.conf, below it or around it.
func mountedConfigMaps(self *corev1.Pod, file string) (all []mountedConfigMap) {
	for _, c := range self.Spec.InitContainers {
		for _, mount := range c.VolumeMounts {
			dir := path.Join("/", mount.MountPath)
			i := slices.IndexFunc(self.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
			if c.Name != api.WorkersName || i < 0 || isSubPath(mount) || !within(dir, path.Dir(file)) && !within(file, dir) {
				continue
			}
			for _, projection := range projectionsOf(self.Spec.Volumes[i]) {
				all = append(all, mountedConfigMap{projection, dir})
			}
		}
	}
	return all
}

func (r *Reconciler) mountsConfigMap(ctx context.Context, name string) bool {
	var self corev1.Pod
	err := r.cached.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: r.Pod}, &self)
	return err != nil || slices.ContainsFunc(mountedConfigMaps(&self, r.File), func(m mountedConfigMap) bool { return m.Name == name })
}

// readEdition lays the ConfigMaps out as the kubelet does.
func (r *Reconciler) readEdition(ctx context.Context, self *corev1.Pod) (edition, error) {
	e := edition{files: files{}}
	for _, mounted := range mountedConfigMaps(self, r.File) {
		configMap := &corev1.ConfigMap{}
		switch err := r.live.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: mounted.Name}, configMap); {
		case apierrors.IsNotFound(err):
			e.absent = append(e.absent, mounted.Name)
			continue
		case err != nil:
			return e, err
		}
		e.found, e.version = append(e.found, mounted.Name), e.version+configMap.ResourceVersion+" "
		laidOut := mounted.layOut(configMap)
		if _, has := laidOut[r.File]; has {
			e.holder = configMap
		}
		maps.Copy(e.files, laidOut)
	}
	e.digests = e.files.digests()
	return e, nil
}

func (m mountedConfigMap) layOut(configMap *corev1.ConfigMap) files {
	data := map[string]string{}
	maps.Copy(data, configMap.Data)
	for key, content := range configMap.BinaryData {
		data[key] = string(content)
	}
	laidOut := files{}
	for _, item := range m.Items {
		if content, ok := data[item.Key]; ok {
			laidOut[path.Join(m.dir, item.Path)] = content
		}
	}
	if len(m.Items) == 0 {
		for key, content := range data {
			laidOut[path.Join(m.dir, key)] = content
		}
	}
	return laidOut
}
