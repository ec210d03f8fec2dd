# Debian's own Slurm. Nothing in this image knows of slurmgate.
ARG BASE=docker.io/library/debian:trixie-slim
FROM ${BASE}
# The munge package makes a key, which must not end up in an image. Debian 12 has no sackd.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        munge slurm-client slurm-wlm-jwt-plugin slurmctld slurmd slurmrestd $(apt-cache pkgnames sackd) \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/* /etc/munge/munge.key
