# Copies the numbers in a folder of many small files.
name: folder
variables: { input: , output: , follow: false }
spouts:
  files:
    use: file
    with: { path: "${input}", format: jsonl, follow: "${follow}", time_format: unix }
    emits: { n: int, at: time }
bolts:
  numbers: { use: select, inputs: [files], with: { fields: { n: n } } }
  save: { use: file, inputs: [numbers], with: { path: "${output}", if_exists: replace } }
