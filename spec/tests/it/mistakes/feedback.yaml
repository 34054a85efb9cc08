name: feedback
spouts:
  numbers: { use: rate }
bolts:
  needless: { code: a.rs, inputs: [numbers, { from: other, feedback: true }], emits: [n] }
  other: { code: a.rs, inputs: [{ from: numbers, max_loops: 5 }], emits: [n] }
  closed: { code: a.rs, inputs: [{ from: closed, feedback: true }], emits: [n] }
  never: { code: a.rs, inputs: [numbers, { from: never, feedback: true, max_loops: 0 }], emits: [n] }
