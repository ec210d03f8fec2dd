# Every value of the chart. All but source.hook are different from its default.
image: {registry: registry.example.com/team, tag: v9, pullPolicy: Always, pullSecrets: [registry]}
namespaces: [lab]
config: {timeout: 17m}
gpus: x900 96 future 130 10de:7ffe
topologyLabels: [example.com/rack]
skippy: true
webhook:
  replicas: 5
  checkWorkloads: false
  checkConfigMaps: false
  resources: {limits: {memory: 777Mi}}
  nodeSelector: {pool: webhook}
  tolerations: [{key: webhook, operator: Exists}]
  priorityClassName: webhook
  podAnnotations: {team: webhook}
source:
  hook: false
  locality: edge
  hostPaths: [/sys]
  hostRoot: /host
  resources: {limits: {memory: 777Mi}}
  nodeSelector: {pool: source}
  tolerations: [{key: source, operator: Exists}]
  priorityClassName: source
  podAnnotations: {team: source}
clusterSource:
  replicas: 3
  clusters:
    - {name: lab, slurmConf: lab/conf, endpoint: "https://slurmrestd.example.com:6820", userName: slurm, tokenFile: /token, caFile: /ca.crt}
    - {name: local, sock: /run/slurmrestd.sock}
  updateInterval: 7s
  slurmrestdSecret: tokens
  nodeConfig: lab/nodes
  prefix: example.com/
  storageNamespaces: [minio]
  storageSelector: app=ceph
  resources: {limits: {memory: 777Mi}}
  nodeSelector: {pool: cluster-source}
  tolerations: [{key: cluster-source, operator: Exists}]
  priorityClassName: cluster-source
  podAnnotations: {team: cluster-source}
pools:
  enabled: true
  nodes: ["0:4:a100"]
  clusterName: lab
  secret: cherry
  apiURL: https://api.example.com/v1/
  labelTimeout: 9m
  resources: {limits: {memory: 777Mi}}
  nodeSelector: {pool: pools}
  tolerations: [{key: pools, operator: Exists}]
  priorityClassName: pools
  podAnnotations: {team: pools}
metrics: {serviceMonitor: true, alerts: true, labels: {release: prometheus}}
