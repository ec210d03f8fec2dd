apiVersion: v1
kind: Service
metadata:
  name: slurmdbd
spec:
  selector:
    app: slurmdbd
  ports:
    - name: slurmdbd
      port: 6819
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: slurmdbd
spec:
  serviceName: slurmdbd
  replicas: 1
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app: slurmdbd
  template:
    metadata:
      labels:
        app: slurmdbd
      annotations:
        slurm.role: accounting
        slurm.auth-secret: slurm-auth
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      initContainers:
        # As a native sidecar, MariaDB is up before slurmdbd starts, and stops after it.
        - name: mariadb
          image: localhost/slurm:trixie
          restartPolicy: Always
          command:
            - sh
            - -ec
            - |
              cd /var/lib/mysql
              # A start that is cut short must not leave half a database.
              if [ ! -d data ]; then
                rm -rf new
                mariadb-install-db --datadir=$PWD/new --user=mysql --skip-test-db
                mv new data
              fi
              exec mariadbd --init-file=/etc/mysql/conf.d/init.sql
          startupProbe:
            exec: {command: [mariadb, --execute=SELECT 1, slurm_acct_db]}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 1800
          volumeMounts:
            - {name: database, mountPath: /var/lib/mysql}
            - {name: socket, mountPath: /run/mysqld}
            - {name: mariadb-conf, mountPath: /etc/mysql/conf.d}
      containers:
        - name: slurm
          image: localhost/slurm:trixie
          command: [slurmdbd, -D]
          volumeMounts:
            - {name: socket, mountPath: /run/mysqld}
            - {name: slurmdbd-conf, mountPath: /etc/slurm}
      volumes:
        - name: socket
          emptyDir: {}
        - name: mariadb-conf
          configMap:
            name: slurmdbd-conf
            items: [{key: mariadb.cnf, path: mariadb.cnf}, {key: init.sql, path: init.sql}]
        # slurmdbd refuses a file that others may read.
        - name: slurmdbd-conf
          configMap:
            name: slurmdbd-conf
            items: [{key: slurmdbd.conf, path: slurmdbd.conf, mode: 0600}]
  volumeClaimTemplates:
    - metadata:
        name: database
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 10Gi
