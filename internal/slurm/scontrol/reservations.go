package scontrol

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/hostlist"
)

var reservationLine = regexp.MustCompile(`(?m)^ReservationName=(.*?) StartTime=.*? Nodes=(\S*) `)

// Reservations returns all that have not ended.
func (c Cluster) Reservations(ctx context.Context) (all []slurm.Reservation, err error) {
	output, err := c(ctx, "scontrol", "--oneliner", "show", "reservations")
	if err != nil {
		return nil, err
	}
	for _, match := range reservationLine.FindAllStringSubmatch(output, -1) {
		nodes, err := hostlist.Parse(strings.TrimSuffix(match[2], "(null)"))
		if err != nil {
			return nil, fmt.Errorf("the nodes of the reservation %s: %w", match[1], err)
		}
		all = append(all, slurm.Reservation{Name: match[1], Nodes: nodes})
	}
	return all, nil
}

// ReserveForMaintenance keeps every job off a node that would still run at a time. The jobs that run already go on.
func (c Cluster) ReserveForMaintenance(ctx context.Context, name, node string, start time.Time) error {
	_, err := c(ctx, "scontrol", "create", "ReservationName="+name, "Nodes="+node, fmt.Sprint("StartTime=uts", start.Unix()),
		"Duration=UNLIMITED", "Users=root", "Flags=MAINT,IGNORE_JOBS")
	return err
}

// DeleteReservation removes one.
func (c Cluster) DeleteReservation(ctx context.Context, name string) error {
	_, err := c(ctx, "scontrol", "delete", "ReservationName="+name)
	return err
}

// LeaveReservation takes a node out of a reservation. Slurm refuses to take the last one out.
func (c Cluster) LeaveReservation(ctx context.Context, name, node string) error {
	return c.reserve(ctx, name, node, false)
}

// JoinReservation adds a node to a reservation.
func (c Cluster) JoinReservation(ctx context.Context, name, node string) error {
	return c.reserve(ctx, name, node, true)
}

func (c Cluster) reserve(ctx context.Context, name, node string, joins bool) error {
	_, err := c(ctx, "scontrol", "update", "ReservationName="+name, map[bool]string{true: "Nodes+=", false: "Nodes-="}[joins]+node)
	if err == nil || !strings.Contains(err.Error(), "notation is not supported") {
		return err
	}
	// Slurm 22.05 takes only the whole list. Another agent may write one at the same time, so the result is read back.
	for range 3 {
		all, err := c.Reservations(ctx)
		at := slices.IndexFunc(all, func(each slurm.Reservation) bool { return each.Name == name })
		if at < 0 || all[at].Nodes.Contains(node) == joins {
			return err
		}
		nodes := slices.DeleteFunc(slices.Collect(all[at].Nodes.All()), func(each string) bool { return each == node })
		if joins {
			nodes = append(nodes, node)
		} else if len(nodes) == 0 {
			break
		}
		if _, err := c(ctx, "scontrol", "update", "ReservationName="+name, "Nodes="+strings.Join(nodes, ",")); err != nil {
			return err
		}
	}
	return fmt.Errorf("the nodes of the reservation %s have changed meanwhile", name)
}
