name: unknown-names
guarentee: at-most-once
spouts:
  lines:
    use: file
    with: { path: "café.txt", fromat: lines }
  ticks: { use: rat }
bolts:
  split:
    code: split.rs
    paralelism: 2
    inputs: [line]
    emits: [word]
    streams: { long: { word: strng } }
  count:
    code: missing
    inputs:
      - { from: split, grouping: fields, by: [wrod] }
      - { from: split.lnog }
      - { from: lines, grouping: shufle }
