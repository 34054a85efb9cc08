# Word count through bolts in four languages, with the variables and the output of ../word-count.
# It needs Node.js, Go, Python and Rust, and its first run takes a minute or two to build them all.
name: polyglot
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
  filter:
    code: filter.ts
    inputs: [lines]
    emits: [line]
  split:
    code: split
    inputs: [filter]
    emits: [words]
  tally:
    code: tally.py
    parallelism: 2
    inputs: [split]
    emits: [word, times]
  count:
    code: count.rs
    parallelism: 4
    tick: 1s
    inputs: [{ from: tally, grouping: fields, by: [word] }]
    emits: [word, count]
  save:
    use: file
    with: { path: "${output}", format: jsonl, if_exists: replace }
    inputs: [{ from: count, grouping: global }]

tests:
  words are counted within a line and across lines:
    feed: { into: filter, tuples: [to be or not to be, " ", be] }
    expect:
      - { from: filter, tuples: [to be or not to be, be] }
      - { from: count, tuples: [[to, 2], [be, 3], [or, 1], [not, 1]] }
