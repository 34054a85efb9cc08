name: duplicates
spouts:
  numbers: { use: rate }
bolts:
  numbers: { use: console, inputs: [work] }
  work: { code: a.rs, inputs: [numbers, numbers], emits: [a, a] }
  work: { code: b.rs, inputs: [numbers] }
