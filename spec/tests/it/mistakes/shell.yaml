name: shell
spouts:
  piped: { shell: cat a | python3 b.py, emits: [line] }
  open: { shell: python3 "a.py, resources: missing, emits: [line] }
bolts:
  both: { shell: [a], use: console, inputs: [piped] }
  empty: { shell: [], inputs: [piped] }
  nested: { shell: [a, [b]], inputs: [open] }
  boxed: { shell: a, limits: { memory: 1GiB }, allow: { dirs: [.] }, inputs: [open] }
  coded: { code: a.rs, resources: lib, inputs: [open] }
