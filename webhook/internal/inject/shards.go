package inject

import (
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

// addShards tells run-slurmd how many shards each GPU has.
func addShards(in *Input, plan *Plan) error {
	main := in.Main
	switch {
	case in.Request.Shards == 0:
		return nil
	case !podspec.Launches(main):
		return fmt.Errorf("%s needs %s as the command of the container %s, because only that knows the GPUs' files", annotations.Shards, api.RunSlurmdPath, main.Name)
	case slices.ContainsFunc(main.Env, func(own corev1.EnvVar) bool { return own.Name == api.ShardsVariable }):
		return fmt.Errorf("%s: the container %s sets %s itself; remove that variable", annotations.Shards, main.Name, api.ShardsVariable)
	}
	plan.Env[main.Name] = append(plan.Env[main.Name], corev1.EnvVar{Name: api.ShardsVariable, Value: strconv.Itoa(in.Request.Shards)})
	return nil
}
