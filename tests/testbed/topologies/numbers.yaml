name: numbers
workers: 2
# A fault that was charged to a tuple would make a dead letter of it, and it would not arrive.
max_retries: 0
variables:
  per_second: 2000
  count:
  version: 1
  refuse:

spouts:
  numbers:
    use: rate
    parallelism: 2
    with: { per_second: "${per_second}", count: "${count}" }
    emits: [n]

bolts:
  pass:
    code: pass.rs
    parallelism: 2
    with: { version: "${version}", refuse: "${refuse}" }
    inputs: [numbers]
    emits: [n]
  save:
    use: file
    parallelism: 2
    with: { path: "out-{task}.jsonl", if_exists: replace }
    inputs: [{ from: pass, grouping: fields, by: [n] }]
