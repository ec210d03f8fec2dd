apiVersion: v2
name: slurm
description: A Slurm cluster, as plain workloads with slurmgate's annotations
type: application
version: 0.1.0
kubeVersion: ">=1.30.0-0"
