package inject

import (
	"fmt"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/api/labels"
)

func addRoleLabel(in *Input, plan *Plan) error {
	key, role := string(labels.Role), string(in.Request.Role)
	if own, ok := in.Pod.Labels[key]; ok && own != role {
		return fmt.Errorf("the label %s is %.80q, but %s says %s; remove the label", key, own, annotations.Role, role)
	}
	plan.Labels = map[string]string{key: role}
	return nil
}
