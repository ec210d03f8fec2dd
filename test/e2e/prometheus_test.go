package e2e

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// prometheusConfig is what the Prometheus Operator makes of the chart's PodMonitor and ServiceMonitor. The operator itself does not run here.
const prometheusConfig = `global: {scrape_interval: 2s, evaluation_interval: 5s}
rule_files: [/tmp/alerts.yaml]
scrape_configs:
  - job_name: pods
    kubernetes_sd_configs: [{role: pod, namespaces: {names: [%s, slurmgate-system]}}]
    relabel_configs:
      - {source_labels: [__meta_kubernetes_pod_container_port_name], regex: slurm-workers|metrics, action: keep}
      - {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
      - {source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name], target_label: job}
      - {source_labels: [__meta_kubernetes_pod_container_port_name], regex: slurm-workers, target_label: job, replacement: slurmgate-workers}
`

const alertsFile = "../../manifests/chart/alerts.yaml"

// startPrometheus starts the Pod "services", and Debian's Prometheus in it.
func (s site) startPrometheus() {
	s.kubectl("create clusterrolebinding " + s.name + " --clusterrole=slurmgate-relay --serviceaccount=" + s.name + ":default") // It may watch Pods.
	s.apply(podYAML("services", "", "image: "+sandbox.ServicesImage+", command: [sleep, inf]", "nodeName: "+sandbox.H100Node))
	s.kubectl("expose pod services --port=389")
	s.podIn(corev1.PodRunning, "services")
	s.shell("services", "cat > /tmp/alerts.yaml <<'END'\n"+expect.ReadFile(s.t, alertsFile)+"END\ncat > /tmp/prometheus.yaml <<'END'\n"+fmt.Sprintf(prometheusConfig, s.name)+
		"END\nprometheus --config.file=/tmp/prometheus.yaml --storage.tsdb.path=/tmp/series </dev/null >/tmp/prometheus.log 2>&1 &")
	s.hasSeries(`slurmgate_workers_pods{state="idle"} > 0`)
}

func (s site) prometheus(path string) (string, error) {
	return s.try("", "get --raw", "/api/v1/namespaces/"+s.name+"/pods/services:9090/proxy/api/v1/"+path)
}

// hasSeries waits until a query has had a result since Prometheus started.
func (s site) hasSeries(query string) {
	s.t.Helper()
	s.until(func() error {
		output, err := s.prometheus("query?query=" + url.QueryEscape("count_over_time(("+query+")[1h:2s])"))
		var answer struct {
			Data struct{ Result []json.RawMessage }
		}
		if err == nil {
			err = json.Unmarshal([]byte(output), &answer)
		}
		return unless(len(answer.Data.Result) > 0, fmt.Sprintf("%s has no result: %v", query, err))
	})
}

func (s site) askPrometheus() {
	// These give the panels of drains and of the queue something to show.
	s.slurm("scontrol update NodeName=gpu-0 State=DRAIN Reason=test; sbatch --hold --chdir=/tmp --wrap true")
	// And these the panels of sick machines and of notices.
	machine := s.podIs("gpu-0", api.StateDrained).Spec.NodeName
	s.setCondition(machine, "GpuMemWatch", "True", "Test", "")
	defer s.removeCondition(machine, "GpuMemWatch")
	s.kubectl("annotate node " + machine + " slurmgate.io/maintenance=2100-01-01T00:00:00Z")
	defer s.kubectl("annotate node " + machine + " slurmgate.io/maintenance-")
	s.hasSeries(`slurmgate_workers_jobs{state="pending"} == 1`)
	var dashboard struct {
		Panels     []struct{ Targets []struct{ Expr string } }
		Templating struct{ List []struct{ Definition string } }
	}
	expect.NoError(s.t, json.Unmarshal([]byte(expect.ReadFile(s.t, "../../manifests/chart/dashboard.json")), &dashboard))
	queries := 0
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			s.hasSeries(strings.NewReplacer("$namespace", s.name, "$__rate_interval", "1m").Replace(target.Expr))
			queries++
		}
	}
	if queries == 0 {
		s.t.Error("the dashboard has no query")
	}
	for _, variable := range dashboard.Templating.List[1:] {
		s.hasSeries(strings.NewReplacer("label_values(", "count by (namespace) (", ", namespace)", ")").Replace(variable.Definition))
	}

	var alerts struct {
		Groups []struct{ Rules []struct{ Alert string } }
	}
	expect.NoError(s.t, yaml.Unmarshal([]byte(expect.ReadFile(s.t, alertsFile)), &alerts))
	loaded, err := s.prometheus("rules")
	expect.NoError(s.t, err)
	rules := 0
	for _, group := range alerts.Groups {
		rules += len(group.Rules)
	}
	expect.Equal(s.t, "the rules that Prometheus has evaluated without an error", strings.Count(loaded, `"health":"ok"`), rules)
	s.hasSeries(`ALERTS{alertname="SlurmgateWorkersHeld"}`)
}
