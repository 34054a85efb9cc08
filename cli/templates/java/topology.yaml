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
    java: bolts.Split
    jar: .  # this Maven project
    inputs: [lines]
  count:
    java: bolts.Count
    jar: .
    parallelism: 2
    inputs: [{ from: split, grouping: fields, by: [word] }]
  show:
    use: console
    inputs: [count]
