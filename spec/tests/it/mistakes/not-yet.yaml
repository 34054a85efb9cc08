name: not-yet
guarantee: exactly-once
checkpoint_interval: 1s
spouts:
  events: { use: kafka, event_time: { field: at } }
  rows: { use: file, with: { path: rows.csv, follow: true } }
bolts:
  count:
    code: a.rs
    stateful: true
    allow: { http: ["https://example.com"] }
    inputs: [events]
  save: { use: console, commit: immediate, inputs: [rows] }
