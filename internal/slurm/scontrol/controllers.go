package scontrol

import (
	"context"
	"errors"
	"regexp"
	"strconv"
)

// Answers returns nil if the active controller serves this Pod.
func (c Cluster) Answers(ctx context.Context) error {
	_, err := c(ctx, "sinfo", "--noheader", "--format=%R")
	return err
}

// Controller is one SlurmctldHost. The first that is up is the active one.
type Controller struct {
	Name string
	Up   bool
}

var pingLine = regexp.MustCompile(`(?m)^Slurmctld\(\w+\) at (\S+) is (\w+)`)

// Controllers returns them with the primary first.
func (c Cluster) Controllers(ctx context.Context) (all []Controller, err error) {
	// It fails if the primary is down.
	output, err := c(ctx, "scontrol", "ping")
	for _, match := range pingLine.FindAllStringSubmatch(output, -1) {
		all = append(all, Controller{match[1], match[2] == "UP"})
	}
	if len(all) == 0 {
		return nil, errors.Join(errors.New("scontrol ping names no controller"), err)
	}
	return all, nil
}

var queueLine = regexp.MustCompile(`(?m)^Jobs (pending|running): +(\d+)`)

// QueueLength returns how many jobs are "pending" and "running". slurmctld counts them every 30 s, so this costs it nothing.
func (c Cluster) QueueLength(ctx context.Context) (map[string]float64, error) {
	output, err := c(ctx, "sdiag")
	counts := map[string]float64{}
	for _, match := range queueLine.FindAllStringSubmatch(output, -1) {
		counts[match[1]], _ = strconv.ParseFloat(match[2], 64) // The pattern lets only digits through.
	}
	return counts, err
}
