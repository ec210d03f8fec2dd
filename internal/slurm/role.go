// Package slurm holds the words that every part of slurmgate shares with
// Slurm: roles, addresses, time limits and partitions. Neither it nor its subpackages know
// anything of Kubernetes.
package slurm

import (
	"fmt"
	"strings"

	"github.com/slurmgate/slurmgate/internal/suggest"
)

// Role is the part that a Pod plays in a Slurm cluster.
type Role string

// The roles, by their canonical names.
const (
	Controller Role = "controller"
	Worker     Role = "worker"
	Login      Role = "login"
	Accounting Role = "accounting"
	REST       Role = "rest"
)

// Roles lists every role.
var Roles = []Role{Controller, Worker, Login, Accounting, REST}

var aliases = map[Role][]string{
	Controller: {"slurmctld", "master"},
	Worker:     {"slurmd", "compute"},
	Login:      {"client", "submit"},
	Accounting: {"slurmdbd"},
	REST:       {"slurmrestd"},
}

// ParseRole reads a role's name or one of its aliases, in any letter case.
func ParseRole(text string) (Role, error) {
	text = strings.TrimSpace(text)
	var known []string
	for _, role := range Roles {
		for _, name := range append([]string{string(role)}, aliases[role]...) {
			if strings.EqualFold(text, name) {
				return role, nil
			}
			known = append(known, name)
		}
	}
	return "", fmt.Errorf("%.80q is not a role%s; use controller, worker, login, accounting or rest",
		text, suggest.Hint(text, known))
}

// NeedsController reports whether the role is of no use until a controller serves.
func (r Role) NeedsController() bool {
	return r == Worker || r == Login || r == REST
}
