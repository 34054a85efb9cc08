name: exact
variables: { per_second: }
spouts:
  steps: { use: file, with: { path: in.jsonl, per_second: "${per_second}" }, emits: [key, steps] }
  rules: { use: file, with: { path: rules.jsonl }, emits: [key, steps] }
bolts:
  keep:
    code: ../../../../../sdk/conformance/rust/guest.rs:Keep
    stateful: true
    parallelism: 2
    inputs: [{ from: steps, grouping: fields, by: [key] }, { from: rules, grouping: all }]
    emits: [key, read]
  show: { use: console, inputs: [keep] }
