# For `promtool test rules`. In each case all is well for half an hour, and then that alert alone fires.
rule_files: [alerts.yaml]
tests:
  - name: GaleNoLeader
    interval: 1m
    input_series:
      - { series: 'gale_leader{job="gale", instance="a"}', values: 1x29 0x60 }
      - { series: 'gale_leader{job="gale", instance="b"}', values: 0x90 }
    promql_expr_test:
      - { eval_time: 29m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 80m
        expr: max without (alertstate, job, severity) (ALERTS{alertstate="firing"})
        exp_samples:
          - { labels: '{alertname="GaleNoLeader"}', value: 1 }

  - name: GaleNimbusDown
    interval: 1m
    input_series:
      - { series: 'up{job="gale", instance="a"}', values: 1x29 0x60 }
      - { series: 'up{job="gale", instance="b"}', values: 1x90 }
    promql_expr_test:
      - { eval_time: 29m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 80m
        expr: max without (alertstate, job, severity) (ALERTS{alertstate="firing"})
        exp_samples:
          - { labels: '{alertname="GaleNimbusDown", instance="a"}', value: 1 }

  - name: GaleSupervisorDown
    interval: 1m
    input_series:
      - { series: 'gale_supervisor_up{job="gale", supervisor="s"}', values: 1x29 0x60 }
    promql_expr_test:
      - { eval_time: 29m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 80m
        expr: max without (alertstate, job, severity) (ALERTS{alertstate="firing"})
        exp_samples:
          - { labels: '{alertname="GaleSupervisorDown", supervisor="s"}', value: 1 }

  - name: GaleNoSpareSupervisor
    interval: 1m
    input_series:
      - { series: 'gale_supervisor_up{job="gale", supervisor="r"}', values: 1x90 }
      - { series: 'gale_supervisor_slots{job="gale", supervisor="r"}', values: 4x90 }
      - { series: 'gale_supervisor_used_slots{job="gale", supervisor="r"}', values: 2x90 }
      - { series: 'gale_supervisor_up{job="gale", supervisor="s"}', values: 1x90 }
      - { series: 'gale_supervisor_slots{job="gale", supervisor="s"}', values: 4x90 }
      - { series: 'gale_supervisor_used_slots{job="gale", supervisor="s"}', values: 2x39 3x50 }
    promql_expr_test:
      - { eval_time: 29m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 80m
        expr: max without (alertstate, job, severity) (ALERTS{alertstate="firing"})
        exp_samples:
          - { labels: '{alertname="GaleNoSpareSupervisor"}', value: 1 }

  - name: GaleTopologyFailed
    interval: 1m
    input_series:
      - { series: 'gale_topology_state{job="gale", topology="t", state="active"}', values: 1x29 stale }
      - { series: 'gale_topology_state{job="gale", topology="t", state="failed"}', values: _x30 1x60 }
    promql_expr_test:
      - { eval_time: 29m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 80m
        expr: max without (alertstate, job, severity) (ALERTS{alertstate="firing"})
        exp_samples:
          - { labels: '{alertname="GaleTopologyFailed", topology="t"}', value: 1 }

  - name: GaleTopologyWaiting
    interval: 1m
    input_series:
      - { series: 'gale_waiting{job="gale", topology="t"}', values: 0x29 1x60 }
    promql_expr_test:
      - { eval_time: 29m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 80m
        expr: max without (alertstate, job, severity) (ALERTS{alertstate="firing"})
        exp_samples:
          - { labels: '{alertname="GaleTopologyWaiting", topology="t"}', value: 1 }

  - name: GaleCheckpointOld
    interval: 1m
    input_series:
      - { series: 'gale_checkpoint_age_seconds{job="gale", topology="t"}', values: 1x29 1+60x60 }
      - { series: 'gale_topology_state{job="gale", topology="t", state="active"}', values: 1x90 }
    promql_expr_test:
      - { eval_time: 29m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 80m
        expr: max without (alertstate, job, severity) (ALERTS{alertstate="firing"})
        exp_samples:
          - { labels: '{alertname="GaleCheckpointOld", topology="t"}', value: 1 }

  - name: GaleWorkerLost
    interval: 1m
    input_series:
      - { series: 'gale_diagnosis{job="gale", topology="t", cause="none"}', values: 1x29 stale }
      - { series: 'gale_diagnosis{job="gale", topology="t", cause="lost-worker"}', values: _x30 1x60 }
    promql_expr_test:
      - { eval_time: 29m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 80m
        expr: max without (alertstate, job, severity) (ALERTS{alertstate="firing"})
        exp_samples:
          - { labels: '{alertname="GaleWorkerLost", topology="t"}', value: 1 }

  - name: GaleCheckpointStalled
    interval: 1m
    input_series:
      - { series: 'gale_diagnosis{job="gale", topology="t", cause="none"}', values: 1x29 stale }
      - { series: 'gale_diagnosis{job="gale", topology="t", cause="checkpoint"}', values: _x30 1x60 }
    promql_expr_test:
      - { eval_time: 29m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 80m
        expr: max without (alertstate, job, severity) (ALERTS{alertstate="firing"})
        exp_samples:
          - { labels: '{alertname="GaleCheckpointStalled", topology="t"}', value: 1 }

  - name: GaleComponentHanging
    interval: 1m
    input_series:
      - { series: 'gale_diagnosis{job="gale", topology="t", cause="none"}', values: 1x29 stale }
      - { series: 'gale_diagnosis{job="gale", topology="t", component="c", cause="hanging"}', values: _x30 1x60 }
    promql_expr_test:
      - { eval_time: 29m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 80m
        expr: max without (alertstate, job, severity) (ALERTS{alertstate="firing"})
        exp_samples:
          - { labels: '{alertname="GaleComponentHanging", topology="t", component="c"}', value: 1 }

  - name: GaleSplitSilent
    interval: 1m
    input_series:
      - { series: 'gale_diagnosis{job="gale", topology="t", cause="none"}', values: 1x29 stale }
      - { series: 'gale_diagnosis{job="gale", topology="t", component="c", cause="silent-split"}', values: _x30 1x60 }
    promql_expr_test:
      - { eval_time: 29m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 80m
        expr: max without (alertstate, job, severity) (ALERTS{alertstate="firing"})
        exp_samples:
          - { labels: '{alertname="GaleSplitSilent", topology="t", component="c"}', value: 1 }

  - name: GaleTuplesLate
    interval: 1m
    input_series:
      - { series: 'gale_received_total{job="gale", topology="t", component="c"}', values: 0+100x90 }
      - { series: 'gale_late_total{job="gale", topology="t", component="c"}', values: 0+10x29 320+30x60 }
    promql_expr_test:
      - { eval_time: 29m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 80m
        expr: max without (alertstate, job, severity) (ALERTS{alertstate="firing"})
        exp_samples:
          - { labels: '{alertname="GaleTuplesLate", topology="t", component="c"}', value: 1 }

  - name: GaleDeadLettersParked
    interval: 1m
    input_series:
      - { series: 'gale_parked_dead_letters{job="gale", topology="t"}', values: 0x29 3x60 }
    promql_expr_test:
      - { eval_time: 29m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 80m
        expr: max without (alertstate, job, severity) (ALERTS{alertstate="firing"})
        exp_samples:
          - { labels: '{alertname="GaleDeadLettersParked", topology="t"}', value: 1 }

  - name: GaleComponentCrashing
    interval: 1m
    input_series:
      - { series: 'gale_restarts_total{job="gale", topology="t", component="c"}', values: 0x19 1x9 2+1x60 }
    promql_expr_test:
      - { eval_time: 29m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 80m
        expr: max without (alertstate, job, severity) (ALERTS{alertstate="firing"})
        exp_samples:
          - { labels: '{alertname="GaleComponentCrashing", topology="t", component="c"}', value: 1 }

  - name: GaleLagGrowing
    interval: 1m
    input_series:
      - { series: 'gale_lag_records{job="gale", topology="t", component="c"}', values: 5000x29 5000+100x60 }
    promql_expr_test:
      - { eval_time: 29m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 80m
        expr: max without (alertstate, job, severity) (ALERTS{alertstate="firing"})
        exp_samples:
          - { labels: '{alertname="GaleLagGrowing", topology="t", component="c"}', value: 1 }
