name: hosts
spouts:
  rows: { use: rate }
bolts:
  count:
    code: a.rs
    allow: { http: ["https://example.com"] }
    inputs: [rows]
