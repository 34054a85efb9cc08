# Numbers are scattered over `keys` keys, and counted in state.
name: keys
variables:
  keys: 1
  count:
  per_second: 1000000000
  is_timed: false
  zipf_from:
  every: 1000
  tasks: 1
  state_memory: 1GiB
  output: gaps.jsonl
state_memory: ${state_memory}
spouts:
  numbers: { use: rate, with: { per_second: "${per_second}", count: "${count}" }, emits: [n] }
bolts:
  scatter:
    code: keys.rs:Scatter
    with: { keys: "${keys}", zipf_from: "${zipf_from}" }
    inputs: [numbers]
    emits: [key]
  count:
    code: keys.rs:Count
    stateful: true
    parallelism: ${tasks}
    with: { is_timed: "${is_timed}", every: "${every}" }
    inputs: [{ from: scatter, grouping: fields, by: [key] }]
    emits: [gap_ms]
  save: { use: file, commit: immediate, with: { path: "${output}", if_exists: append }, inputs: [count] }
