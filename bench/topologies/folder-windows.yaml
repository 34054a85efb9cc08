# The same under event time. A window needs checkpoints, and fails the run if any tuple is late.
name: folder
variables: { input: , output: , follow: false }
spouts:
  files:
    use: file
    with: { path: "${input}", format: jsonl, follow: "${follow}", time_format: unix }
    emits: { n: int, at: time }
    event_time: { field: at }
bolts:
  count: { use: window, inputs: [files], with: { size: 1h, aggregates: { n: count() } } }
  numbers: { use: select, inputs: [files], with: { fields: { n: n } } }
  save: { use: file, inputs: [numbers], with: { path: "${output}", if_exists: replace } }
