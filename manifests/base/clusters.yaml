# The Slurm clusters whose partitions become labels; see docs/cluster-source.md.
# - slurmConf: slurm/slurm-conf
