# Each number is a key of its own, in a window that outlasts the run.
name: key-windows
variables: { count: 1, state_memory: 8GiB, output: rows.csv }
state_memory: ${state_memory}
spouts:
  numbers: { use: rate, with: { per_second: 1000000000, count: "${count}" }, emits: [n] }
bolts:
  counts:
    use: window
    inputs: [{ from: numbers, grouping: fields, by: [n] }]
    with: { size: 1000d, time: arrival, aggregates: { count: count() } }
  some: { use: select, with: { where: n % 1000000 == 0 && count == 1, fields: [n] }, inputs: [counts] }
  save: { use: file, with: { path: "${output}", if_exists: replace }, inputs: [some] }
