{{- define "slurm.testPod" }}
annotations:
  slurm.role: login
  helm.sh/hook: test
  helm.sh/hook-delete-policy: before-hook-creation
container:
  # srun fails at once while no worker has registered.
  command: [sh, -ec, 'until [ -n "$(sinfo --noheader --format=%N)" ]; do sleep 1; done; srun --job-name=helm-test --time=1 --mem=10 --chdir=/ hostname']
podSpec: {restartPolicy: Never}
{{- end }}

{{- $name := printf "%s-test" .Release.Name }}
{{- $pod := include "slurm.briefPod" (list . $name "slurm.member" "slurm.testPod") | fromYaml }}
{{- $_ := merge $pod.metadata (dict "name" $name "namespace" .Release.Namespace) }}
apiVersion: v1
kind: Pod
{{ toYaml $pod }}
