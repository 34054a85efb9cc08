apiVersion: v1
kind: Service
metadata:
  name: supervisor
  labels: { app.kubernetes.io/name: supervisor }
spec:
  clusterIP: None
  # Workers must reach each other while no Nimbus leads, and while their pod drains.
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: supervisor }
  ports:
    - { name: health, port: 6628 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: supervisor
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: supervisor }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: supervisor
spec:
  serviceName: supervisor
  replicas: 3
  podManagementPolicy: Parallel
  # Cluster DNS may give a replaced pod's old address for this long.
  minReadySeconds: 30
  selector:
    matchLabels: { app.kubernetes.io/name: supervisor }
  template:
    metadata:
      labels: { app.kubernetes.io/name: supervisor }
    spec:
      # Longer than --drain-on-stop, which is longer than a topology's message_timeout.
      terminationGracePeriodSeconds: 70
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
            matchLabels: { app.kubernetes.io/name: supervisor }
      containers:
        - name: supervisor
          image: gale
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          env:
            - { name: POD, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            - { name: NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }
            - { name: GALE_NIMBUS, value: "nimbus-0.nimbus.$(NAMESPACE).svc:6627,nimbus-1.nimbus.$(NAMESPACE).svc:6627" }
            - { name: GALE_TOKEN_FILE, value: /etc/gale/token }
            - { name: GALE_TLS_CA, value: /etc/gale/ca.pem }
            - { name: GALE_LOG_FORMAT, value: json }
          args:
            - supervisor
            - --listen=0.0.0.0
            - --advertise=$(POD).supervisor.$(NAMESPACE).svc
            - --tls-cert=/etc/gale/supervisor.pem
            - --tls-key=/etc/gale/supervisor.key
            - --data-dir=/var/lib/gale/supervisor
            - --health=0.0.0.0:6628
            - --slots=4
            - --drain-on-stop=60
            # Topologies reach no folder, host or variable until it is allowed here.
          ports:
            - { name: health, containerPort: 6628 }
          startupProbe:
            httpGet: { path: /healthz, port: health }
            periodSeconds: 2
            failureThreshold: 30
          # Slow to give up, since a restart of the container takes its workers with it.
          livenessProbe:
            httpGet: { path: /healthz, port: health }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: health }
            periodSeconds: 5
            timeoutSeconds: 3
          # No limit on CPU: throttling would hold up every tuple in flight.
          resources:
            requests: { cpu: "2", memory: 6Gi, ephemeral-storage: 2Gi }
            limits: { memory: 6Gi }
          volumeMounts:
            - { name: secrets, mountPath: /etc/gale, readOnly: true }
            - { name: state, mountPath: /var/lib/gale }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: secrets, secret: { secretName: supervisor, defaultMode: 0440 } }
        - { name: state, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
