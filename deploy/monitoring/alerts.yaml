# For jobs whose names begin with `gale`, one for each cluster. No rule about a topology keeps `instance`,
# so an alert stays the same one when another Nimbus leads.
groups:
  - name: gale
    rules:
      - alert: GaleNoLeader
        expr: max by (job) (gale_leader) == 0 or max by (job) (up{job=~"gale.*"}) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No Nimbus leads"
          description: "Tasks run on, but nothing is saved or recovered. Look at etcd and at the log of each Nimbus."

      - alert: GaleNimbusDown
        expr: up{job=~"gale.*"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Nimbus {{ $labels.instance }} cannot be scraped"
          description: "It is down, or its certificate or the read-only token is wrong."

      - alert: GaleSupervisorDown
        expr: max by (job, supervisor) (gale_supervisor_up) == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "Supervisor {{ $labels.supervisor }} is not connected"
          description: "Run `gale cluster`, and read the log of that supervisor. If it is gone for good, `gale cluster forget` it."

      - alert: GaleNoSpareSupervisor
        expr: >-
          sum by (job) (gale_supervisor_used_slots)
          > sum by (job) (gale_supervisor_slots * gale_supervisor_up) - max by (job) (gale_supervisor_slots * gale_supervisor_up)
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The workers would not fit without the largest supervisor"
          description: "Add a supervisor, or slots."

      - alert: GaleTopologyFailed
        expr: max by (job, topology) (gale_topology_state{state="failed"}) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.topology }} has failed"
          description: "`gale status` has the cause. Fix it, and submit with `--resume`."

      - alert: GaleTopologyWaiting
        expr: max by (job, topology) (gale_waiting) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.topology }} is held back"
          description: "`gale status` says what it waits for."

      - alert: GaleCheckpointOld
        expr: >-
          max by (job, topology) (gale_checkpoint_age_seconds) > 120
          and on (job, topology) gale_topology_state{state="active"}
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.topology }} completes no checkpoints"
          description: "Its sinks commit nothing. `gale status` says why; look first at storage."

      - alert: GaleWorkerLost
        expr: max by (job, topology) (gale_diagnosis{cause="lost-worker"}) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.topology }} stands still, because a worker is lost"
          description: "Run `gale cluster`. It needs a supervisor with a free slot."

      - alert: GaleCheckpointStalled
        expr: max by (job, topology) (gale_diagnosis{cause="checkpoint"}) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The checkpoints of {{ $labels.topology }} have stalled"
          description: "Its sinks commit nothing. `gale status` says what the checkpoint waits for."

      - alert: GaleComponentHanging
        expr: max by (job, topology, component) (gale_diagnosis{cause="hanging"}) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.component }} of {{ $labels.topology }} hangs"
          description: "`gale status` names the task. More tasks would not help."

      - alert: GaleSplitSilent
        expr: max by (job, topology, component) (gale_diagnosis{cause="silent-split"}) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.component }} of {{ $labels.topology }} waits for a silent split"
          description: "`gale status` names the split. Look at its producer, or set `idle`."

      - alert: GaleTuplesLate
        expr: >-
          sum by (job, topology, component) (rate(gale_late_total[5m]))
          > 0.2 * sum by (job, topology, component) (rate(gale_received_total[5m]))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Over a fifth of the inputs of {{ $labels.component }} of {{ $labels.topology }} are late"
          description: "They count in no result. `gale status` names the split, and what would help."

      - alert: GaleDeadLettersParked
        expr: max by (job, topology) (gale_parked_dead_letters) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.topology }} has parked dead letters"
          description: "Read them with `gale dead-letters`, fix the cause, and replay them."

      - alert: GaleComponentCrashing
        expr: sum by (job, topology, component) (rate(gale_restarts_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.component }} of {{ $labels.topology }} keeps crashing"
          description: "`gale status` has its last error."

      - alert: GaleLagGrowing
        expr: >-
          min_over_time((max by (job, topology, component) (gale_lag_records))[5m:1m]) > 1000
          and deriv((max by (job, topology, component) (gale_lag_records))[10m:1m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.component }} of {{ $labels.topology }} falls behind its source"
          description: "`gale status` names the bottleneck and what would help."
