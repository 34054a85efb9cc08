name: not-yet
spouts:
  events: { use: kafka, event_time: { field: at } }
  rows: { use: file, with: { path: rows.csv, follow: true } }
bolts:
  count:
    code: a.rs
    allow: { http: ["https://example.com"] }
    inputs: [events]
  save: { use: console, inputs: [rows] }
