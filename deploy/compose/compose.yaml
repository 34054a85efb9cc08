# A whole cluster on one machine, with tokens and TLS. See docs/deploying.md. In this folder:
#   ../make-secrets secrets nimbus=nimbus-1,nimbus-2,localhost,127.0.0.1 \
#       supervisor=supervisor-1,supervisor-2 s3=s3 etcd=etcd,127.0.0.1 etcd-client=nimbus
#   docker compose up --build --wait
name: gale

x-service: &service
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: { driver: local }

x-health: &health
  interval: 5s
  timeout: 3s
  start_period: 60s

x-build: &build
  context: ../..
  dockerfile: deploy/Dockerfile

x-nimbus: &nimbus
  <<: *service
  build: { <<: *build, target: gale }
  env_file: [secrets/s3.env]
  environment:
    GALE_TOKEN_FILE: /run/secrets/token
    GALE_READ_TOKEN_FILE: /run/secrets/read-token
    GALE_TLS_CA: /run/secrets/ca.pem
    AWS_ENDPOINT: https://s3:8333
    AWS_REGION: us-east-1
    # For S3's certificate.
    SSL_CERT_FILE: /run/secrets/ca.pem
  command:
    - nimbus
    - --listen=0.0.0.0:6627
    - --tls-cert=/run/secrets/nimbus.pem
    - --tls-key=/run/secrets/nimbus.key
    - --etcd=https://etcd:2379
    - --etcd-ca=/run/secrets/etcd-ca.pem
    - --etcd-cert=/run/secrets/etcd-client.pem
    - --etcd-key=/run/secrets/etcd-client.key
    - --storage=s3://gale/cluster
  secrets: [token, read-token, ca.pem, nimbus.pem, nimbus.key, etcd-ca.pem, etcd-client.pem, etcd-client.key]
  networks: [cluster, stores]
  depends_on:
    etcd: { condition: service_healthy }
    s3: { condition: service_healthy }
  healthcheck:
    <<: *health
    test: [CMD, curl, -fsS, --cacert, /run/secrets/ca.pem, "https://127.0.0.1:6627/readyz"]
  mem_limit: 1g

x-supervisor: &supervisor
  <<: *service
  build: { <<: *build, target: gale }
  networks: [cluster]
  environment:
    GALE_NIMBUS: nimbus-1:6627,nimbus-2:6627
    GALE_TOKEN_FILE: /run/secrets/token
    GALE_TLS_CA: /run/secrets/ca.pem
  command:
    - supervisor
    - --listen=0.0.0.0
    - --tls-cert=/run/secrets/supervisor.pem
    - --tls-key=/run/secrets/supervisor.key
    - --data-dir=/var/lib/gale/supervisor
    - --health=127.0.0.1:6628
    - --slots=4
    - --allow-dir=/data
    # Workers end with their container, so they are moved first.
    - --drain-on-stop=60
  stop_grace_period: 70s
  secrets: [token, ca.pem, supervisor.pem, supervisor.key]
  depends_on:
    nimbus-1: { condition: service_healthy }
    nimbus-2: { condition: service_healthy }
  healthcheck:
    <<: *health
    test: [CMD, curl, -fsS, "http://127.0.0.1:6628/readyz"]
  mem_limit: 6g

services:
  etcd:
    <<: *service
    build: { <<: *build, target: etcd }
    environment:
      ETCDCTL_ENDPOINTS: https://127.0.0.1:2379
      ETCDCTL_CACERT: /run/secrets/etcd-ca.pem
      ETCDCTL_CERT: /run/secrets/etcd.pem
      ETCDCTL_KEY: /run/secrets/etcd.key
    command:
      - --data-dir=/data/etcd
      - --listen-client-urls=https://0.0.0.0:2379
      - --advertise-client-urls=https://etcd:2379
      - --listen-peer-urls=http://127.0.0.1:2380
      - --cert-file=/run/secrets/etcd.pem
      - --key-file=/run/secrets/etcd.key
      - --trusted-ca-file=/run/secrets/etcd-ca.pem
      - --client-cert-auth
    secrets: [etcd-ca.pem, etcd.pem, etcd.key]
    volumes: ["etcd:/data"]
    networks: [stores]
    healthcheck:
      <<: *health
      test: [CMD, etcdctl, endpoint, health]
    mem_limit: 1g

  s3:
    <<: *service
    build: { <<: *build, target: s3 }
    env_file: [secrets/s3.env]
    command:
      - server
      - -dir=/data
      # Its other servers ask for no keys, so they stay on the container's loopback.
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.peers=none
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
      - -s3.cert.file=/run/secrets/s3.pem
      - -s3.key.file=/run/secrets/s3.key
    secrets: [s3.pem, s3.key]
    volumes: ["s3:/data"]
    networks: [stores]
    healthcheck:
      <<: *health
      # This makes the bucket, and passes once it cannot be made again.
      test:
        - CMD-SHELL
        - curl -s -o /dev/null -w '%{http_code}' -X POST http://127.0.0.1:8888/buckets/gale/ | grep -q 409
          && curl -fsk https://127.0.0.1:8333/status
    mem_limit: 2g

  nimbus-1:
    <<: *nimbus
    hostname: nimbus-1
    ports: ["127.0.0.1:6627:6627"]

  nimbus-2:
    <<: *nimbus
    hostname: nimbus-2
    ports: ["127.0.0.1:6637:6627"]

  supervisor-1:
    <<: *supervisor
    hostname: supervisor-1
    volumes: ["supervisor-1:/var/lib/gale", "data:/data"]

  supervisor-2:
    <<: *supervisor
    hostname: supervisor-2
    volumes: ["supervisor-2:/var/lib/gale", "data:/data"]

  prometheus:
    <<: *service
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    secrets: [read-token, ca.pem]
    volumes:
      - prometheus:/prometheus
      - ../monitoring/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro
    networks: [cluster]
    mem_limit: 1g

  grafana:
    <<: *service
    profiles: [monitoring]
    image: grafana/grafana:12.1.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana-password
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    secrets: [grafana-password]
    volumes:
      - grafana:/var/lib/grafana
      - ./grafana-source.yaml:/etc/grafana/provisioning/datasources/gale.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/gale.yaml:ro
      - ../monitoring/dashboard.json:/etc/grafana/dashboards/gale.json:ro
    networks: [cluster]
    ports: ["127.0.0.1:3000:3000"]
    mem_limit: 1g

networks:
  cluster:
  # Only Nimbus reaches etcd and S3. Workers go through it.
  stores: { internal: true }

volumes: { etcd: {}, s3: {}, data: {}, supervisor-1: {}, supervisor-2: {}, prometheus: {}, grafana: {} }

secrets:
  token: { file: secrets/token }
  read-token: { file: secrets/read-token }
  grafana-password: { file: secrets/grafana-password }
  ca.pem: { file: secrets/ca.pem }
  nimbus.pem: { file: secrets/nimbus.pem }
  nimbus.key: { file: secrets/nimbus.key }
  supervisor.pem: { file: secrets/supervisor.pem }
  supervisor.key: { file: secrets/supervisor.key }
  s3.pem: { file: secrets/s3.pem }
  s3.key: { file: secrets/s3.key }
  etcd-ca.pem: { file: secrets/etcd-ca.pem }
  etcd.pem: { file: secrets/etcd.pem }
  etcd.key: { file: secrets/etcd.key }
  etcd-client.pem: { file: secrets/etcd-client.pem }
  etcd-client.key: { file: secrets/etcd-client.key }
