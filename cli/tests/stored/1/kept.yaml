name: kept
variables: { count: 500 }
spouts:
  numbers: { use: rate, with: { count: "${count}" }, emits: [n] }
  lines: { use: file, with: { path: in.txt } }
bolts:
  save: { use: file, with: { path: out.jsonl }, inputs: [numbers] }
  show: { use: console, inputs: [lines] }
