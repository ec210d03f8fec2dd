# The same change as the webhooks', as JSON patches, which cost a policy less than an apply configuration.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: policy}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: policy}}
  matchConditions:
    - name: has-slurm-role
      expression: object.metadata.?annotations[?'slurm.role'].orValue('').trim() != ''
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [
            JSONPatch{op: "add", path: "/metadata/labels/slurmgate.io~1role", value: object.metadata.annotations["slurm.role"]},
            JSONPatch{op: "add", path: "/spec/nodeSelector", value: {"slurmgate.io/detected": "true", "slurmgate.io/gpu.model": string(object.metadata.annotations["slurm.gpu"])}},
            JSONPatch{op: "add", path: "/spec/dnsConfig", value: {"searches": ["slurmgate-hosts." + request.namespace + ".svc.cluster.local"]}},
            JSONPatch{op: "add", path: "/spec/containers/0/volumeMounts/-", value: {"name": dyn("slurmgate-config"), "mountPath": dyn("/etc/slurm"), "readOnly": dyn(true)}},
            JSONPatch{op: "add", path: "/spec/volumes/-", value: {
              "name": dyn("slurmgate-config"), "configMap": dyn({"name": dyn(object.metadata.annotations["slurm.config"]), "optional": dyn(true)})}},
            JSONPatch{op: "add", path: "/spec/initContainers", value: [{
              "name": dyn("init-slurm"), "image": dyn("localhost/slurmgate-gate:dev"), "command": dyn(["/slurmgate-gate"]),
              "args": dyn(["wait", "--role=" + string(object.metadata.annotations["slurm.role"]), "--config=/etc/slurm/slurm.conf", "--mount=/etc/slurm", "--gpus"]),
              "resources": dyn({"limits": {"cpu": "16", "memory": "64Gi"}, "requests": {"cpu": "16", "memory": "64Gi"}}),
              "volumeMounts": dyn([{"name": dyn("slurmgate-config"), "mountPath": dyn("/etc/slurm"), "readOnly": dyn(true)}]),
              "securityContext": dyn({
                "allowPrivilegeEscalation": dyn(false), "readOnlyRootFilesystem": dyn(true), "runAsNonRoot": dyn(true),
                "capabilities": dyn({"drop": ["ALL"]}), "seccompProfile": dyn({"type": "RuntimeDefault"})})}]}
          ]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: policy}
spec: {policyName: policy}
