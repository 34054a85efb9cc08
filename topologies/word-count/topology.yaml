# Storm's classic. A word's last record is its total, unless a fault made Gale replay some lines,
# or a task of `count`, which keeps its totals in memory, was moved or restarted.
# To rebalance it, use ../exact-word-count, whose totals move with their keys.
name: word-count
variables:
  input: README.md
  output: counts.jsonl
  repeat: 1                 # read the input this many times
  lines_per_second:         # unlimited
  guarantee: at-least-once

guarantee: ${guarantee}

spouts:
  lines:
    use: file
    with:
      path: ${input}
      format: lines
      repeat: ${repeat}
      per_second: ${lines_per_second}
    emits: [line]

bolts:
  split:
    code: split.rs
    parallelism: 2
    inputs: [lines]
    emits: [word]
  count:
    code: count.rs
    parallelism: 4
    tick: 1s
    inputs: [{ from: split, grouping: fields, by: [word] }]
    emits: [word, count]
  save:
    use: file
    with: { path: "${output}", format: jsonl, if_exists: replace }
    inputs: [{ from: count, grouping: global }]
