# This file sets every key, and its template uses every variable.
version: 1
namespaces: [lab, other]
image: registry.example.com/gate:1
imagePullPolicy: Always
imagePullSecrets: [{name: registry}]
resources: {requests: {cpu: 11m}, limits: {memory: 33Mi}}
sidecarResources: {requests: {cpu: 22m}, limits: {memory: 44Mi}}
timeout: 17m
masterAddr: master.example.com
maxTries: 7
roles:
  worker:
    nodeSelector: {pool: compute}
    tolerations: [{key: nvidia.com/gpu, operator: Exists}]
    tolerationNamespaces: [lab]
templates:
  custom:
    image: registry.example.com/custom:2
    namespaces: [lab]
    containers: |
      - name: init-slurm
        image: {{ .InitContainerImage }}
        command: [/slurmgate-gate]
        args: {{ .GateArgs }}
      - name: variables
        image: busybox
        args:
          - role={{ .Role }}
          - file={{ .ConfigFile }}
          - dir={{ .ConfigDir }}
          - tries={{ .MaxTries }}
          {{- if .HasMasterAddr }}
          - master={{ .MasterAddr }}
          {{- end }}
          {{- range .GateArgs }}
          - {{ . }}
          {{- end }}
