apiVersion: v1
kind: Service
metadata:
  name: etcd
  labels: { app.kubernetes.io/name: etcd }
spec:
  clusterIP: None
  # Members must find each other before any is ready.
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: etcd }
  ports:
    - { name: client, port: 2379 }
    - { name: peer, port: 2380 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: etcd
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: etcd }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: etcd
spec:
  serviceName: etcd
  replicas: 3
  podManagementPolicy: Parallel
  # Cluster DNS may give a replaced pod's old address for this long.
  minReadySeconds: 30
  selector:
    matchLabels: { app.kubernetes.io/name: etcd }
  template:
    metadata:
      labels: { app.kubernetes.io/name: etcd }
    spec:
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: etcd }
      containers:
        - name: etcd
          image: gale-etcd
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          env:
            - { name: POD, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            - { name: NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }
            - { name: DOMAIN, value: etcd.$(NAMESPACE).svc }
            - { name: ETCDCTL_ENDPOINTS, value: "https://127.0.0.1:2379" }
            - { name: ETCDCTL_CACERT, value: /etc/gale/etcd-ca.pem }
            - { name: ETCDCTL_CERT, value: /etc/gale/etcd.pem }
            - { name: ETCDCTL_KEY, value: /etc/gale/etcd.key }
          args:
            - --name=$(POD)
            - --data-dir=/data/etcd
            - --initial-cluster=etcd-0=https://etcd-0.$(DOMAIN):2380,etcd-1=https://etcd-1.$(DOMAIN):2380,etcd-2=https://etcd-2.$(DOMAIN):2380
            - --listen-client-urls=https://0.0.0.0:2379
            - --advertise-client-urls=https://$(POD).$(DOMAIN):2379
            - --listen-peer-urls=https://0.0.0.0:2380
            - --initial-advertise-peer-urls=https://$(POD).$(DOMAIN):2380
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --cert-file=/etc/gale/etcd.pem
            - --key-file=/etc/gale/etcd.key
            - --trusted-ca-file=/etc/gale/etcd-ca.pem
            - --client-cert-auth
            - --peer-cert-file=/etc/gale/etcd.pem
            - --peer-key-file=/etc/gale/etcd.key
            - --peer-trusted-ca-file=/etc/gale/etcd-ca.pem
            - --peer-client-cert-auth
            # A peer still needs a certificate, but not one for its pod's address, which changes.
            - --experimental-peer-skip-client-san-verification
          ports:
            - { name: client, containerPort: 2379 }
            - { name: peer, containerPort: 2380 }
            - { name: health, containerPort: 2381 }
          # It has no liveness probe: /health fails without a quorum, which a restart would not fix.
          readinessProbe:
            httpGet: { path: /health, port: health }
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { memory: 1Gi }
          volumeMounts:
            - { name: secrets, mountPath: /etc/gale, readOnly: true }
            - { name: data, mountPath: /data }
      volumes:
        - { name: secrets, secret: { secretName: etcd, defaultMode: 0440 } }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 8Gi }
