# Who may connect to each pod. An `http` or `socket` spout needs a rule of its own.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: etcd
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: etcd }
  ingress:
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: etcd }
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: nimbus }
      ports: [{ port: client }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nimbus
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: nimbus }
  ingress:
    - from: [{ namespaceSelector: {} }]
      ports: [{ port: https }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: supervisor
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: supervisor }
  ingress:
    # Each worker listens on a free port.
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: supervisor }
