apiVersion: v1
kind: Service
metadata:
  name: nimbus
  labels: { app.kubernetes.io/name: nimbus }
spec:
  clusterIP: None
  # A leader is looked for by its pod's name from the moment that it is elected.
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: nimbus }
  ports:
    - { name: https, port: 6627 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nimbus
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: nimbus }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: nimbus
spec:
  serviceName: nimbus
  replicas: 2
  podManagementPolicy: Parallel
  # Cluster DNS may give a replaced pod's old address for this long.
  minReadySeconds: 30
  selector:
    matchLabels: { app.kubernetes.io/name: nimbus }
  template:
    metadata:
      labels: { app.kubernetes.io/name: nimbus }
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
            matchLabels: { app.kubernetes.io/name: nimbus }
      containers:
        - name: nimbus
          image: gale
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          env:
            - { name: POD, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            - { name: NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }
            - { name: GALE_TOKEN_FILE, value: /etc/gale/token }
            - { name: GALE_READ_TOKEN_FILE, value: /etc/gale/read-token }
            - { name: GALE_TLS_CA, value: /etc/gale/ca.pem }
            - { name: GALE_LOG_FORMAT, value: json }
          envFrom:
            - configMapRef: { name: storage }
            - secretRef: { name: storage }
          args:
            - nimbus
            - --listen=0.0.0.0:6627
            - --advertise=$(POD).nimbus.$(NAMESPACE).svc:6627
            - --tls-cert=/etc/gale/nimbus.pem
            - --tls-key=/etc/gale/nimbus.key
            - --etcd=https://etcd-0.etcd.$(NAMESPACE).svc:2379,https://etcd-1.etcd.$(NAMESPACE).svc:2379,https://etcd-2.etcd.$(NAMESPACE).svc:2379
            - --etcd-ca=/etc/gale/etcd-ca.pem
            - --etcd-cert=/etc/gale/etcd-client.pem
            - --etcd-key=/etc/gale/etcd-client.key
            - --storage=$(STORAGE)
          ports:
            - { name: https, containerPort: 6627 }
          startupProbe:
            httpGet: { path: /healthz, port: https, scheme: HTTPS }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: https, scheme: HTTPS }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: https, scheme: HTTPS }
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { memory: 1Gi }
          volumeMounts:
            - { name: secrets, mountPath: /etc/gale, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: secrets, secret: { secretName: nimbus, defaultMode: 0440 } }
        - { name: tmp, emptyDir: {} }
