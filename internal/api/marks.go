package api

// The annotations that Cluster Autoscaler and Karpenter read on a Pod.
const (
	SafeToEvict  = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	DoNotDisrupt = "karpenter.sh/do-not-disrupt"
)

// EvictionMarks are the annotations that keep the Cluster Autoscaler and Karpenter off a Pod's Node.
// A worker has them from the start. The worker controller takes them off while the worker has no job.
var EvictionMarks = map[string]string{SafeToEvict: "false", DoNotDisrupt: "true"}

// ReplacedAnnotation is on a Pod that has the EvictionMarks. It holds, as JSON, the Pod's own values for them, which are put back later.
const ReplacedAnnotation = "slurmgate.io/replaced"
