name: ${name}
workers: 2
variables:
  name: windows

spouts:
  numbers:
    use: rate
    with: { per_second: 200 }
    emits: [n, time]
    event_time: { field: time, lag: 1s }

bolts:
  last:
    use: window
    inputs: [{ from: numbers, grouping: global }]
    with:
      size: 1s
      aggregates: { n: count() }
