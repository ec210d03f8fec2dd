package e2e

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
)

// anyUsedMachine returns a Node that has a worker.
func (c *churn) anyUsedMachine() string {
	return c.podWhere(c.anyWorker(), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }).Spec.NodeName
}

// awaitNews returns once a worker of a Node shows a condition, or the Node has none any more.
func (c *churn) awaitNews(machine string, kind api.Condition, reasons ...string) {
	c.until(func() error {
		pods := slices.DeleteFunc(c.workerPods(), func(pod corev1.Pod) bool { return pod.Spec.NodeName != machine })
		return unless(len(pods) == 0 || slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			return slices.ContainsFunc(pod.Status.Conditions, func(each corev1.PodCondition) bool {
				return api.Condition(each.Type) == kind && slices.Contains(reasons, each.Reason)
			})
		}), fmt.Sprint("no worker on ", machine, " is ", reasons))
	})
}

// flap leaves the workers to recover during the next actions.
func (c *churn) flap() {
	machine := c.anyUsedMachine()
	for range 1 + c.random.IntN(3) {
		c.setCondition(machine, "KernelDeadlock", "True", "DockerHung", "")
		c.awaitNews(machine, api.Unhealthy, string(api.NodeFault), string(api.OverCap))
		c.setCondition(machine, "KernelDeadlock", "False", "KernelHasNoDeadlock", "")
	}
}

// giveNotices announces maintenance and then the machine's end, and takes both back.
func (c *churn) giveNotices() {
	machine := c.anyUsedMachine()
	c.kubectl(fmt.Sprint("label node ", machine, " ", maintenanceLabel, "=", time.Now().Add(time.Hour).Unix()))
	c.awaitNews(machine, api.Maintenance, string(api.NoticeScheduled))
	c.kubectl("taint node " + machine + " " + spotTaint + "=event:PreferNoSchedule")
	c.awaitNews(machine, api.Maintenance, string(api.NoticeImminent))
	c.kubectl("label node " + machine + " " + maintenanceLabel + "-")
	c.kubectl("taint node " + machine + " " + spotTaint + "-")
}
