# Runs through a whole soak. It is exact.yaml with state that does not grow, at a lower rate.
name: numbers
# A short history stops growing while the soak test warms up.
history: 1m
workers: 3
max_retries: 0
variables:
  per_second: 500
  count:
  version: 1

spouts:
  numbers:
    use: rate
    parallelism: 3
    with: { per_second: "${per_second}", count: "${count}" }
    emits: [n]

bolts:
  key:
    code: ../tally.rs:Key
    parallelism: 3
    inputs: [numbers]
    emits: [n, key]
  pass:
    code: ../tally.rs:Tally
    stateful: true
    parallelism: 3
    with: { version: "${version}" }
    inputs: [{ from: key, grouping: fields, by: [key] }]
    emits: [n]
  save:
    use: file
    placement: { keeps: numbers }
    with: { path: "out-{task}.jsonl", if_exists: replace }
    inputs: [{ from: pass, grouping: fields, by: [n] }]
