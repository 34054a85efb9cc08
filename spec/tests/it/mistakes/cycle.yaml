name: cycle
spouts:
  numbers: { use: rate }
bolts:
  parse: { code: a.rs, inputs: [numbers, retry], emits: [n] }
  check: { code: a.rs, inputs: [parse], emits: [n] }
  retry: { code: a.rs, inputs: [check], emits: [n] }
  itself: { code: a.rs, inputs: [itself], emits: [n] }
