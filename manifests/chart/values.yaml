image:
  # The REGISTRY of make images. No image is published.
  registry: localhost
  # The TAG of make images. Default: dev.
  tag: ""
  # The imagePullPolicy of all images.
  pullPolicy: ""
  # Names of Secrets. The gate needs them in each Slurm Pod's namespace too.
  pullSecrets: []

# The only namespaces in which Pods are injected and the relay has rights. They must exist. Default: all.
namespaces: []

# The webhook's configuration, as in docs/configuration.md. The values above fill in
# its image, imagePullPolicy, imagePullSecrets and namespaces.
config: {}

# More GPU models, as in docs/hardware.md.
gpus: |
  # model  memory-gb  family  compute  id...

# For slurm.topology: the keys of the Node labels that name switches, from the top to the leaf, like
# [example.com/row, example.com/rack]. Default: Topograph's and the clouds', as in docs/hardware.md.
topologyLabels: []

# Also give skippy-daemon's four labels.
skippy: false

webhook:
  # The number of webhook Pods.
  replicas: 2
  # Check annotated workloads as they are applied.
  checkWorkloads: true
  # Check ConfigMaps that have Slurm's configuration as they are applied, and refuse an edit that adds an error under running Pods.
  checkConfigMaps: true
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 256Mi}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  priorityClassName: ""
  podAnnotations: {}

source:
  # Install the node source as a hook, for NFD up to 0.16.
  hook: false
  # edge, cloud or on-prem for every node. Default: detected.
  locality: ""
  # What the node source may read. Do not add all of /etc or /proc, which can hold readable credentials.
  # It reads only /usr/local of /usr, but Bottlerocket lacks that directory and cannot create it.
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
  # The number of Pods, of which one leads.
  replicas: 2
  # The Slurm clusters, like [{slurmConf: slurm/slurm-conf}]. Bind the ClusterRole slurmgate-config-reader in each one's namespace.
  clusters: []
  # How often slurmrestd is asked.
  updateInterval: 30s
  # A Secret that is mounted at /etc/slurmgate/slurmrestd, if it exists.
  slurmrestdSecret: slurmgate-slurmrestd
  # The ConfigMap with the node config, as [namespace/]name.
  nodeConfig: slurmgate-nodes
  # The prefix for the node config's names that have no slash.
  prefix: slurmgate.io/
  # The namespaces with storage Pods. They must exist.
  storageNamespaces: []
  # The labels of a storage Pod.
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
  # Run the node pools of docs/pools.md.
  enabled: false
  # The pools, as MIN:MAX:NAME, like ["0:4:a100"].
  nodes: []
  # The cluster name for sections without a cluster-name.
  clusterName: ""
  # The Secret that holds cloud-config and authtoken, and for the cloud-init token-id and token-secret.
  secret: slurmgate-pools
  # The URL of the API. Default: Cherry's.
  apiURL: ""
  # How long a new Node may lack its labels before an Event says which.
  labelTimeout: 5m
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 256Mi}
  # Keep it off the pools' own nodes.
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  priorityClassName: ""
  podAnnotations: {}

# These need the Prometheus Operator.
metrics:
  # A ServiceMonitor for slurmgate's servers, and a PodMonitor for the worker controllers in their own namespaces.
  serviceMonitor: false
  # A PrometheusRule with the alerts.
  alerts: false
  # A ConfigMap with a Grafana dashboard, for the sidecar that loads those with the label grafana_dashboard.
  dashboard: false
  # The labels that your Prometheus selects those objects by.
  labels: {}
