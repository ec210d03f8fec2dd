package scontrol

import (
	"context"
	"fmt"
	"regexp"
	"strings"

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

// LeaveReservation takes a node out of a reservation. Slurm refuses to take the last one out.
func (c Cluster) LeaveReservation(ctx context.Context, name, node string) error {
	_, err := c(ctx, "scontrol", "update", "ReservationName="+name, "Nodes-="+node)
	return err
}

// JoinReservation adds a node to a reservation.
func (c Cluster) JoinReservation(ctx context.Context, name, node string) error {
	_, err := c(ctx, "scontrol", "update", "ReservationName="+name, "Nodes+="+node)
	return err
}
