name: state
guarantee: at-least-once
state_memory: 1
spouts:
  one: { use: rate }
  many: { use: rate, parallelism: 2 }
bolts:
  keyless: { code: a.rs, stateful: true, commit: immediate, inputs: [one] }
  shared:
    code: a.rs
    stateful: true
    renamed_from: keyless
    inputs:
      - { from: many, grouping: all }
      - { from: one, grouping: fields, by: [n] }
      - { from: keyless, grouping: global }
  show: { use: console, stateful: true, inputs: [one] }
