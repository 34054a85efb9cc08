# Each number is a key of its own, in a dedupe that outlasts the run.
name: key-dedupe
variables: { count: 1, state_memory: 8GiB, output: rows.csv }
state_memory: ${state_memory}
spouts:
  numbers: { use: rate, with: { per_second: 1000000000, count: "${count}" }, emits: [n] }
bolts:
  once:
    use: dedupe
    inputs: [{ from: numbers, grouping: fields, by: [n] }]
    with: { within: 1000d, time: arrival }
  some: { use: select, with: { where: n % 1000000 == 0, fields: [n] }, inputs: [once] }
  save: { use: file, with: { path: "${output}", if_exists: replace }, inputs: [some] }
