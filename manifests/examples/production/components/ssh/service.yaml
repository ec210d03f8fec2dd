# Make it a LoadBalancer to let users in from outside.
apiVersion: v1
kind: Service
metadata:
  name: ssh
spec:
  selector:
    app: login
  ports:
    - name: ssh
      port: 22
