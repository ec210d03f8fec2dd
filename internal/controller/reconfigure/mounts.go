package reconfigure

import (
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
)

// mountedConfigMap is a ConfigMap at a directory. It has the source's name, also where the Pod mounts the copy.
type mountedConfigMap struct {
	corev1.ConfigMapProjection
	dir string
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
			for _, projection := range kube.ConfigMapsOf(self.Spec.Volumes[i].VolumeSource) {
				projection.Name, _ = api.SourceName(projection.Name)
				all = append(all, mountedConfigMap{projection, dir})
			}
		}
	}
	return all
}

// contentOf returns the keys that users have written. A nil ConfigMap has none.
func contentOf(configMap *corev1.ConfigMap) files {
	data := files{}
	if configMap != nil {
		maps.Copy(data, configMap.Data)
		for key, content := range configMap.BinaryData {
			data[key] = string(content)
		}
	}
	delete(data, api.VersionFile)
	return data
}

// layOut does what the kubelet does.
func (m mountedConfigMap) layOut(data files) files {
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

// keyOf returns the key that would become a file. It is empty if none would.
func (m mountedConfigMap) keyOf(file string) string {
	if i := slices.IndexFunc(m.Items, func(item corev1.KeyToPath) bool { return path.Join(m.dir, item.Path) == file }); i >= 0 {
		return m.Items[i].Key
	} else if len(m.Items) == 0 && path.Dir(file) == m.dir {
		return path.Base(file)
	}
	return ""
}
