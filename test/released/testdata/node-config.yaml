node01:
  labels: {containers: apptainer, feature.bigmem: true, version: 10.0}
  resources: {licences: 24, scratch: 64Gi}
gpu[01-16]:
  partitions: [gpu, lab/debug]
"edge-*":
  locality: edge
topology.kubernetes.io/zone=b:
  labels: {example.com/power: hydro}
