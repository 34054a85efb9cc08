# As the Compose file uses it. Elsewhere change the targets and the paths, and keep the job's name.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: gale
    scheme: https
    tls_config: { ca_file: /run/secrets/ca.pem }
    authorization: { credentials_file: /run/secrets/read-token }
    static_configs:
      # Every Nimbus, since only the leader has the cluster's metrics.
      - targets: ["nimbus-1:6627", "nimbus-2:6627"]
