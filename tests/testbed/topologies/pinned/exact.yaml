# ../exact.yaml for a cluster with no shared disk: its files are all on one machine.
name: numbers
checkpoint_interval: 200ms
workers: 2
# So little that nearly all state is on disk.
state_memory: 64KiB
key_groups: 16
# A fault that was charged to a tuple would make a dead letter of it, and it would not arrive.
max_retries: 0
variables:
  per_second: 2000
  count:
  version: 1

spouts:
  numbers:
    use: rate
    parallelism: 2
    with: { per_second: "${per_second}", count: "${count}" }
    emits: [n]

bolts:
  pass:
    code: ../once.rs
    stateful: true
    parallelism: 2
    with: { version: "${version}" }
    inputs: [{ from: numbers, grouping: fields, by: [n] }]
    emits: [n]
  save:
    use: file
    placement: { keeps: numbers }
    parallelism: 2
    with: { path: "out-{task}.jsonl", if_exists: replace }
    inputs: [{ from: pass, grouping: fields, by: [n] }]
