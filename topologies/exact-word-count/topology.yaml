# Word count that is right after any crash or rebalance: a word's last record is its total.
# With `--data-dir`, the same command goes on from the last checkpoint.
name: exact-word-count
variables:
  input: README.md
  output: counts.jsonl
  repeat: 1                 # read the input this many times
  lines_per_second:         # unlimited
  guarantee: exactly-once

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
    code: ../word-count/split.rs
    parallelism: 2
    inputs: [lines]
    emits: [word]
  count:
    code: count.rs
    parallelism: 4
    stateful: true
    inputs: [{ from: split, grouping: fields, by: [word] }]
    emits: [word, count]
  save:
    use: file
    with: { path: "${output}", format: jsonl, if_exists: replace }
    inputs: [{ from: count, grouping: global }]

tests:
  each word has its total:
    feed: { into: split, tuples: [{ line: to be or not to be }] }
    expect:
      from: count
      tuples: [{ word: to, count: 2 }, { word: be, count: 2 }, { word: or, count: 1 }, { word: not, count: 1 }]
