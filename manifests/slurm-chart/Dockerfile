# An image for every switch of the chart: Debian's own Slurm, MariaDB, OpenSSH, SSSD and Open MPI.
ARG BASE=localhost/slurm:trixie
FROM ${BASE}
# Only ldap needs these. Set it to nothing for a Debian that has no SSSD.
ARG SSSD="libnss-sss libpam-sss sssd-ldap"
# netpipe-openmpi is a small MPI benchmark, and brings Open MPI. To compile programs, add libopenmpi-dev.
# The openssh-server package makes host keys, which must not end up in an image.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates curl libnss-extrausers mariadb-client-core mariadb-server-core netpipe-openmpi \
        openssh-client openssh-server slurmdbd ${SSSD} \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/* /etc/ssh/ssh_host_*
# Users are also looked up in /var/lib/extrausers, and get a home directory at their first login.
RUN sed -i -E 's/^(passwd|group):.*/& extrausers/' /etc/nsswitch.conf \
    && pam-auth-update --enable mkhomedir \
    && useradd --system mysql
