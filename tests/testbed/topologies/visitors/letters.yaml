name: ${name}
workers: 2
max_retries: 0
variables:
  name: letters

spouts:
  numbers:
    use: rate
    with: { per_second: 200 }
    emits: [n]

bolts:
  last:
    code: ../tally.rs:Picky
    parallelism: 2
    inputs: [numbers]
