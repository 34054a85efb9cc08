name: wrong values
message_timeout: 30
retry_backoff: { min: 2s, max: 1s }
variables: { input: a.txt }
spouts:
  lines: { use: file, with: { path: "${inptu}" }, tick: 1s }
  numbers: { use: rate, with: { per_second: -1 }, parallelism: 0 }
bolts:
  work: { code: a.rs, limits: { memory: 256 }, inputs: [numbers] }
  save: { use: file, parallelism: 2, with: { path: out.jsonl, if_exists: overwrite }, inputs: [numbers] }
