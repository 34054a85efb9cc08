name: scaling
spouts:
  a: { use: rate, parallelism: { min: 1, max: 2 }, shed: {} }
  b: { use: rate, shed: { latency: 200 } }
bolts:
  c: { use: console, inputs: [a], parallelism: { min: 2 }, shed: { latency: 1s } }
  d: { use: console, inputs: [b], parallelism: { min: 4, max: 2 } }
