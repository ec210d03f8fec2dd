apiVersion: v2
name: slurmgate
description: Slurm on Kubernetes with one Pod annotation
type: application
version: 0.1.0
# The default tag of make images.
appVersion: dev
# For match conditions and admission policies.
kubeVersion: ">=1.30.0-0"
