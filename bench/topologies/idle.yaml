# 200 tasks, and standard input that stays silent.
name: idle
spouts:
  lines: { use: file, with: { path: "-" } }
bolts:
  wait: { code: "bolts.rs:Slow", parallelism: 199, inputs: [lines] }
