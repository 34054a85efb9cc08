name: ${name}
# A short history stops growing while the soak test warms up.
history: 1m
workers: 2
variables:
  name: tally

spouts:
  numbers:
    use: rate
    with: { per_second: 200 }
    emits: [n]

bolts:
  key:
    code: ../tally.rs:Key
    inputs: [numbers]
    emits: [n, key]
  last:
    code: ../tally.rs:Tally
    stateful: true
    parallelism: 2
    inputs: [{ from: key, grouping: fields, by: [key] }]
    emits: [n]
