apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: login
spec:
  template:
    spec:
      containers:
        - name: slurm
          command: [sh, -ec, "mkdir -p /run/sshd; exec /usr/sbin/sshd -D -e -f /etc/ssh/conf/sshd_config"]
          securityContext:
            # containerd gives these by default, and CRI-O does not.
            capabilities: {add: [AUDIT_WRITE, SYS_CHROOT]}
          volumeMounts:
            - {name: sshd-conf, mountPath: /etc/ssh/conf}
            - {name: ssh-host-key, mountPath: /etc/ssh/host-key}
            - {name: ssh-keys, mountPath: /etc/ssh/user-keys}
      volumes:
        - name: sshd-conf
          configMap: {name: sshd-conf}
        - name: ssh-host-key
          secret: {secretName: ssh-host-key, defaultMode: 0400}
        - name: ssh-keys
          configMap: {name: ssh-keys, optional: true}
