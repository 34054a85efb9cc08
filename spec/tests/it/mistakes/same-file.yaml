name: same-file
spouts:
  lines: { use: file, with: { path: data.txt } }
bolts:
  save: { use: file, with: { path: data.txt, if_exists: replace }, inputs: [lines] }
