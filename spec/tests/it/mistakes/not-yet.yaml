name: not-yet
spouts:
  events: { use: kafka }
  rows: { use: file, with: { path: rows.parquet, follow: true } }
bolts:
  count:
    code: a.rs
    allow: { http: ["https://example.com"] }
    inputs: [events]
  save: { use: console, inputs: [rows] }
