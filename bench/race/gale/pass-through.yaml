name: pass-through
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
  pass1: { code: "bolts.rs:Pass", inputs: [lines], emits: [line] }
  pass2: { code: "bolts.rs:Pass", inputs: [pass1], emits: [line] }
  pass3: { code: "bolts.rs:Pass", inputs: [pass2], emits: [line] }
  pass4: { code: "bolts.rs:Pass", inputs: [pass3], emits: [line] }
  count: { code: "bolts.rs:CountEndings", tick: 1s, inputs: [pass4], emits: [word, count] }
  save:
    use: file
    with: { path: "${output}", format: jsonl, if_exists: replace }
    inputs: [{ from: count, grouping: global }]
