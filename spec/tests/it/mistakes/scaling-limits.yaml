name: only-wrong-at-its-fullest
key_groups: 4
spouts:
  a: { use: rate }
bolts:
  b: { code: b.rs, inputs: [{ from: a, grouping: fields, by: [n] }], parallelism: { max: 8 } }
  c: { use: file, with: { path: out.jsonl }, inputs: [a], parallelism: { max: 2 } }
