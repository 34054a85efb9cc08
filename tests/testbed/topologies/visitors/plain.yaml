name: ${name}
workers: 2
variables:
  name: plain

spouts:
  numbers:
    use: rate
    with: { per_second: 200 }
    emits: [n]

bolts:
  last:
    code: ../tally.rs:Key
    parallelism: 2
    inputs: [numbers]
    emits: [n, key]
