# topologies/word-count, with `split` in Python.
name: python
variables:
  input: README.md
  output: counts.jsonl
  repeat: 1

spouts:
  lines:
    use: file
    with: { path: "${input}", format: lines, repeat: "${repeat}" }
    emits: [line]

bolts:
  split:
    code: ../../topologies/split.py
    parallelism: 2
    inputs: [lines]
    emits: [word]
  count:
    code: ../../../topologies/word-count/count.rs
    parallelism: 4
    tick: 1s
    inputs: [{ from: split, grouping: fields, by: [word] }]
    emits: [word, count]
  save:
    use: file
    with: { path: "${output}", format: jsonl, if_exists: replace }
    inputs: [{ from: count, grouping: global }]
