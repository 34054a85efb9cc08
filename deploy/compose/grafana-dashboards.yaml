apiVersion: 1
providers:
  - { name: Gale, type: file, options: { path: /etc/grafana/dashboards } }
