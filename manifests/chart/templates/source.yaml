{{- $values := .Values.source }}
{{- $nfd := "/etc/kubernetes/node-feature-discovery" -}}
# The source only writes a file. NFD turns it into labels.
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "slurmgate.metadata" (list $ "slurmgate-source") | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "slurmgate.metadata" (list $ "slurmgate-source") | nindent 2 }}
spec:
  # Labels outlast a restart, so many nodes can be without their source at once.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 50%}
  {{- include "slurmgate.template" (list . "slurmgate-source" $values.podAnnotations) | nindent 2 }}
    spec:
      {{- include "slurmgate.pod" (list . "slurmgate-source" $values) | nindent 6 }}
      securityContext:
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # features.d belongs to root. This step, which sees nothing else of the
        # host, opens it to the source's group.
        - name: prepare
          {{- include "slurmgate.container" (list . "slurmgate-source" $values) | nindent 10 }}
            runAsUser: 0
          args: [{{ ternary "install-hook" "prepare" $values.hook }}]
          volumeMounts:
            - {name: features, mountPath: {{ $nfd }}/features.d}
            {{- if $values.hook }}
            - {name: hooks, mountPath: {{ $nfd }}/source.d}
            {{- end }}
      containers:
        - name: source
          {{- include "slurmgate.container" (list . "slurmgate-source" $values) | nindent 10 }}
            runAsNonRoot: true
          {{- if $values.hook }}
          args: [idle]
          {{- else }}
          args:
            - watch
            - --root=/host
            - --gpu-table=/etc/slurmgate/gpus.txt
            - --metrics-bind-address=:8080
            - --health-probe-bind-address=:8081
            {{- with $values.locality }}
            - --locality={{ . }}
            {{- end }}
            {{- if .Values.skippy }}
            - --skippy
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            initialDelaySeconds: 30
          volumeMounts:
            - {name: features, mountPath: {{ $nfd }}/features.d}
            - {name: config, mountPath: /etc/slurmgate, readOnly: true}
            {{- range $values.hostPaths }}
            {{- if eq . "/etc/alternatives" }}
            # The container sees nothing else of /etc. As a volume of its own, this
            # directory would keep the Pod from starting on Talos, which lacks it.
            - {name: alternatives-parent, subPath: alternatives, mountPath: /host{{ . }}, readOnly: true}
            {{- else }}
            - {name: {{ trimPrefix "/" . | replace "/" "-" }}, mountPath: /host{{ . }}, readOnly: true}
            {{- end }}
            {{- end }}
          {{- end }}
      volumes:
        - {name: features, hostPath: {path: {{ $nfd }}/features.d, type: DirectoryOrCreate}}
        {{- if $values.hook }}
        - {name: hooks, hostPath: {path: {{ $nfd }}/source.d, type: DirectoryOrCreate}}
        {{- else }}
        - {name: config, configMap: {name: slurmgate-config}}
        {{- range $values.hostPaths }}
        {{- if eq . "/etc/alternatives" }}
        - {name: alternatives-parent, hostPath: {path: {{ print $values.hostRoot "/etc" | clean | quote }}}}
        {{- else }}
        - {name: {{ trimPrefix "/" . | replace "/" "-" }}, hostPath: {path: {{ print $values.hostRoot . | clean | quote }}}}
        {{- end }}
        {{- end }}
        {{- end }}
