package record

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// ErrReserved is the error of Detach for the only node of a reservation. Slurm would delete the reservation with the record, also one that starts later.
var ErrReserved = errors.New("it takes no jobs until that reservation has another node or is over, because its record needs the Pod's resources and features")

// reservationsToLeave also returns the owner's list, with those added.
func (r Writer) reservationsToLeave(ctx context.Context, w *lifecycle.Worker) (all []slurm.Reservation, noted string, err error) {
	all, err = r.Slurm.Reservations(ctx)
	all = slices.DeleteFunc(all, func(each slurm.Reservation) bool { return !each.Nodes.Contains(w.Name) })
	names := slurm.SplitList(w.Owner.Reservations)
	for _, each := range all {
		if lifecycle.ReservedNode(each) != "" {
			continue // The worker controller makes it again.
		}
		names = append(names, url.QueryEscape(each.Name))
		if each.Nodes.Len() == 1 {
			return nil, "", fmt.Errorf("%s is the only node of the reservation %s; %w", w.Name, each.Name, ErrReserved)
		}
	}
	slices.Sort(names)
	return all, strings.Join(slices.Compact(names), ","), err
}

func (r Writer) leaveReservations(ctx context.Context, reservations []slurm.Reservation, node string) (err error) {
	for _, each := range reservations {
		if lifecycle.ReservedNode(each) != "" {
			err = r.Slurm.DeleteReservation(ctx, each.Name)
		} else {
			err = r.Slurm.LeaveReservation(ctx, each.Name, node)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// joinReservations leaves out those that have ended meanwhile.
func (r Writer) joinReservations(ctx context.Context, w *lifecycle.Worker) error {
	names := slurm.SplitList(w.Owner.Reservations)
	if len(names) == 0 {
		return nil
	}
	reservations, err := r.Slurm.Reservations(ctx)
	for _, each := range reservations {
		if err == nil && slices.Contains(names, url.QueryEscape(each.Name)) && !each.Nodes.Contains(w.Name) {
			err = r.Slurm.JoinReservation(ctx, each.Name, w.Name)
		}
	}
	return err
}
