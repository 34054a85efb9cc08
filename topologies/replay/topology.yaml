# `flaky` mishandles a random 2% of tuples, and every line arrives all the same.
name: replay
variables:
  input: README.md
  output: replayed.jsonl
  fault: fail               # or `trap`, or `forget`

message_timeout: 1s         # how soon a forgotten tuple comes again

spouts:
  lines:
    use: file
    with: { path: "${input}", format: lines }
    emits: [line]

bolts:
  pass:
    code: bolts.rs:Pass
    parallelism: 2
    inputs: [lines]
    emits: [line]
  flaky:
    code: bolts.rs:Flaky
    with: { fault: "${fault}", share: 0.02 }
    parallelism: 2
    inputs: [pass]
    emits: [line]
  save:
    use: file
    with: { path: "${output}", format: jsonl, if_exists: replace }
    inputs: [flaky]
