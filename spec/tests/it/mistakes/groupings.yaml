name: groupings
key_groups: 4
spouts:
  numbers: { use: rate }
bolts:
  choose: { code: a.rs, inputs: [{ from: numbers, grouping: direct }], emits: [n] }
  chosen: { code: a.rs, inputs: [{ from: choose, grouping: direct }] }
  anyone: { code: a.rs, inputs: [choose] }
  wide: { code: a.rs, parallelism: 5, inputs: [{ from: numbers, grouping: fields, by: [n] }] }
  unkeyed: { code: a.rs, inputs: [{ from: numbers, by: [n] }] }
