// Package report is what the pools' server publishes about itself, so that
// explain and doctor need neither its Secret nor Cherry's API.
package report

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/duration"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

const (
	// ConfigMap is created empty by the chart, so it exists exactly while the pools are enabled.
	ConfigMap = "slurmgate-pools-status"
	key       = "status.json"
	version   = 1

	// Precision is that of the times that change with every round. It limits how often the ConfigMap is written.
	Precision = time.Minute
	// staleAfter leaves room for the Precision, and for a clock that is a little wrong.
	staleAfter = 5 * time.Minute
	// JoinTimeout is below the 15 minutes after which the autoscaler deletes a server that has no Node.
	JoinTimeout = 10 * time.Minute
	// ShortestBackOff is the autoscaler's default, after a failed order.
	ShortestBackOff = 5 * time.Minute
	// LongestBackOff is what that grows to.
	LongestBackOff = 30 * time.Minute
)

// Report is the state of all pools.
type Report struct {
	Version int `json:"version"`
	// Updated is zero if the server has never reported.
	Updated time.Time `json:"updated"`
	// Listed is when Cherry last listed the servers.
	Listed time.Time `json:"listed"`
	// Called is when the autoscaler last called; zero if it has not since the server started.
	Called time.Time `json:"called,omitzero"`
	// Error is that of the last round of listing, ordering and deleting.
	Error string `json:"error,omitempty"`
	// Warnings are about the pools' file.
	Warnings []string `json:"warnings,omitempty"`
	Pools    []Pool   `json:"pools"`
	// Starting are the oldest few Nodes of each pool that have the startup taint, the oldest first.
	Starting []StartingNode `json:"starting,omitempty"`
}

// Pool is the state of one pool.
type Pool struct {
	Name string `json:"name"`
	Max  int    `json:"max"`
	// Template is the Node that the autoscaler is given.
	Template *corev1.Node `json:"template"`
	// Target counts the servers and the orders, as the autoscaler does.
	Target int `json:"target"`
	// Ordered servers are not deployed yet. Joining servers are deployed, and have no Node.
	Ordered      int       `json:"ordered,omitempty"`
	Joining      int       `json:"joining,omitempty"`
	JoiningSince time.Time `json:"joiningSince,omitzero"`
	// Failed orders stay until the autoscaler removes them. LastFailure outlasts that.
	Failed      int     `json:"failed,omitempty"`
	LastFailure Failure `json:"lastFailure,omitzero"`
}

// Failure is an order that gave no server.
type Failure struct {
	Time   time.Time `json:"time"`
	Reason string    `json:"reason"`
}

// Within reports whether there was a failure, and less than so long ago.
func (f Failure) Within(d time.Duration) bool { return time.Since(f.Time) < d }

func (f Failure) String() string { return "an order failed " + Age(f.Time) + " ago: " + f.Reason }

// StartingNode is a Node with the startup taint.
type StartingNode struct {
	Name string `json:"name"`
	// Pool is empty if neither the Node's provider ID nor its label names a pool.
	Pool    string    `json:"pool,omitempty"`
	Created time.Time `json:"created"`
	Reason  string    `json:"reason"`
	// Overdue is set after --label-timeout.
	Overdue bool `json:"overdue,omitempty"`
}

func (n StartingNode) String() string {
	return fmt.Sprintf("the node %s joined %s ago and keeps its startup taint, because %s", n.Name, Age(n.Created), n.Reason)
}

// Age is the time since then, as kubectl prints it.
func Age(then time.Time) string { return duration.HumanDuration(max(0, time.Since(then))) }

// Outdated returns why the report does not describe the present; empty if it does.
func (r *Report) Outdated() string {
	switch {
	case r.Updated.IsZero():
		return "the node pools' server has not reported yet"
	case time.Since(r.Updated) > staleAfter:
		return "the node pools' server has not reported for " + Age(r.Updated)
	}
	return ""
}

// AutoscalerSilence says for how long the autoscaler has not called; empty if it calls.
func (r *Report) AutoscalerSilence() string {
	switch {
	case r.Called.IsZero():
		return "the autoscaler has not called since the node pools' server started"
	case r.Updated.Sub(r.Called) > staleAfter:
		return "the autoscaler has not called for " + Age(r.Called)
	}
	return ""
}

// ListIsStale reports whether Cherry has not listed the servers for minutes.
func (r *Report) ListIsStale() bool { return r.Updated.Sub(r.Listed) > staleAfter }

// ErrNoPools is the error of Read in a cluster without node pools.
var ErrNoPools = errors.New("there is no ConfigMap " + ConfigMap)

// Read returns the report in slurmgate's namespace.
func Read(ctx context.Context, configMaps typedcorev1.ConfigMapInterface) (*Report, error) {
	stored, err := configMaps.Get(ctx, ConfigMap, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, ErrNoPools
	} else if err != nil {
		return nil, err
	}
	r := &Report{}
	if stored.Data[key] == "" {
		return r, nil
	}
	err = json.Unmarshal([]byte(stored.Data[key]), r)
	if r.Version > version {
		err = fmt.Errorf("it has version %d, so use a newer slurmgate", r.Version)
	}
	for _, pool := range r.Pools {
		if err == nil && pool.Template == nil {
			err = fmt.Errorf("the pool %.80q has no template", pool.Name)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the ConfigMap %s: %w", ConfigMap, err)
	}
	return r, nil
}

// Write replaces the report.
func Write(ctx context.Context, configMaps typedcorev1.ConfigMapInterface, r Report) error {
	r.Version = version
	content, err := json.Marshal(r)
	if err != nil {
		return err
	}
	patch, err := json.Marshal(map[string]map[string]string{"data": {key: string(content)}})
	if err == nil {
		_, err = configMaps.Patch(ctx, ConfigMap, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return err
}
