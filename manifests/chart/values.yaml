image:
  # The REGISTRY of make images. No image is published.
  registry: localhost
  # The TAG of make images. Default: dev.
  tag: ""
  pullPolicy: ""
  # Names of Secrets. The gate needs them in each Slurm Pod's namespace too.
  pullSecrets: []

# The only namespaces in which Pods are injected and the relay has rights. They must exist. Default: all.
namespaces: []

# The webhook's configuration, as in docs/configuration.md. The values above fill in
# its image, imagePullPolicy, imagePullSecrets and namespaces.
config: {}

# More GPU models, as in docs/labels.md.
gpus: |
  # model  memory-gb  family  compute  id...

# For slurm.topology: the keys of the Node labels that name switches, from the top to the leaf, like
# [example.com/row, example.com/rack]. Default: Topograph's and the clouds', as in docs/hardware.md.
topologyLabels: []

# Also give skippy-daemon's four labels.
skippy: false

webhook:
  replicas: 2
  # Check annotated workloads as they are applied.
  checkWorkloads: true
  # Check ConfigMaps that have a slurm.conf as they are applied.
  checkConfigMaps: true
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 256Mi}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  priorityClassName: ""
  podAnnotations: {}

source:
  # Install it as a hook, for NFD up to 0.16.
  hook: false
  # edge, cloud or on-prem for every node. Default: detected.
  locality: ""
  # What it may read. Not the whole of /etc or /proc: credentials there are sometimes readable by all.
  # Only /usr/local is read of /usr, but Bottlerocket lacks it and cannot create it.
  hostPaths: [/sys, /proc/driver, /proc/1/mountinfo, /etc/alternatives, /usr, /opt]
  # Where those paths start on the node.
  hostRoot: /
  resources:
    requests: {cpu: 5m, memory: 16Mi}
    limits: {memory: 64Mi}
  nodeSelector: {kubernetes.io/os: linux}
  # GPU nodes are usually tainted.
  tolerations: [{operator: Exists}]
  priorityClassName: ""
  podAnnotations: {}

# docs/cluster-source.md explains these.
clusterSource:
  replicas: 2
  # Like [{slurmConf: slurm/slurm-conf}]. Bind the ClusterRole slurmgate-config-reader in each one's namespace.
  clusters: []
  updateInterval: 30s
  # Mounted at /etc/slurmgate/slurmrestd, if it exists.
  slurmrestdSecret: slurmgate-slurmrestd
  nodeConfig: slurmgate-nodes
  prefix: slurmgate.io/
  # They must exist.
  storageNamespaces: []
  storageSelector: app=minio
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 1Gi}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  priorityClassName: ""
  podAnnotations: {}

# Node pools on Cherry Servers, for Cluster Autoscaler. docs/pools.md explains these.
pools:
  enabled: false
  # Like ["0:4:a100"].
  nodes: []
  # For sections without a cluster-name.
  clusterName: ""
  # It holds cloud-config and authtoken, and for the cloud-init token-id and token-secret.
  secret: slurmgate-pools
  # Default: Cherry's.
  apiURL: ""
  labelTimeout: 5m
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 256Mi}
  # Keep it off the pools' own nodes.
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  priorityClassName: ""
  podAnnotations: {}

# These two need the Prometheus Operator. The labels are those that your Prometheus selects by.
metrics:
  # A ServiceMonitor for slurmgate's servers, and a PodMonitor for the worker controllers in their own namespaces.
  serviceMonitor: false
  alerts: false
  labels: {}
