name: custom
spouts:
  numbers: { use: rate }
bolts:
  bare: { code: a.rs, inputs: [{ from: numbers, grouping: custom }] }
  unasked: { code: a.rs, inputs: [{ from: numbers, task: n % tasks }] }
  misspelt: { code: a.rs, inputs: [{ from: numbers, grouping: custom, task: n % task }] }
  text: { code: a.rs, inputs: [{ from: numbers, grouping: custom, task: "'first'" }] }
  class: { code: a.rs, inputs: [{ from: numbers, grouping: custom, java: com.acme.ByRegion }] }
