name: "PROJECT_NAME"
variables:
  input: "-"  # standard input; try --set input=README.md

spouts:
  lines:
    use: file
    with: { path: "${input}", format: lines }
    emits: [line]

bolts:
  split:
    code: bolts:Split
    inputs: [lines]
    emits: [word]
  count:
    code: bolts:Count
    parallelism: 2
    tick: 1s
    inputs: [{ from: split, grouping: fields, by: [word] }]
    emits: [word, count]
  show:
    use: console
    inputs: [count]
