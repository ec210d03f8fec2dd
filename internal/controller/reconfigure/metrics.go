package reconfigure

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/slurmgate/slurmgate/internal/api"
)

// state is where the ConfigMap's content stands.
type state string

const (
	stateApplied state = "applied"
	statePending state = "pending"
	stateJobs    state = "waiting_for_jobs"
	stateInvalid state = "invalid"
	stateRestart state = "restart_needed"
	stateMissing state = "missing"
	stateFailed  state = "failed"
)

// stateOf has the state for each reason to hold a change.
var stateOf = map[api.ConfigEvent]state{
	api.ReconfigureWaiting: statePending, api.ConfigInvalid: stateInvalid, api.RestartNeeded: stateRestart,
	api.ConfigMapMissing: stateMissing, api.ReconfigureFailed: stateFailed, api.ConfigRolledBack: stateFailed, api.WaitingForJobs: stateJobs,
	"": stateApplied,
}

// result is what became of a change.
type result string

const (
	resultApplied result = "applied"
	resultRefused result = "refused"
	resultFailed  result = "failed"
)

// metrics are those that docs/reference/metrics.md lists. Only the replica that leads has a state.
type metrics struct {
	states  *prometheus.GaugeVec
	results *prometheus.CounterVec
}

func newMetrics(registry prometheus.Registerer) metrics {
	auto := promauto.With(registry)
	m := metrics{
		states:  auto.NewGaugeVec(prometheus.GaugeOpts{Name: "slurmgate_workers_config_state", Help: "1 for the state of slurm.conf's ConfigMap."}, []string{"state"}),
		results: auto.NewCounterVec(prometheus.CounterOpts{Name: "slurmgate_workers_reconfigures_total", Help: "Changes of the configuration, by what became of them."}, []string{"result"}),
	}
	// A series that is born at 1 has no rate.
	for _, r := range []result{resultApplied, resultRefused, resultFailed} {
		m.results.WithLabelValues(string(r))
	}
	return m
}

func (m metrics) count(r result) { m.results.WithLabelValues(string(r)).Inc() }

func (m metrics) show(current state) {
	m.states.WithLabelValues(string(current)).Set(1)
	for _, s := range []state{stateApplied, statePending, stateJobs, stateInvalid, stateRestart, stateMissing, stateFailed} {
		if s != current {
			m.states.WithLabelValues(string(s)).Set(0)
		}
	}
}
