# Runs through a whole soak. `seen` holds the last minute of numbers, about 300,000, so all its
# state is replaced each minute. The windows' counts and sums tell whether each number came once.
name: turnover
# The soak test compares storage with the live state.
history: off
variables:
  per_second: 5000
  count:

spouts:
  numbers:
    use: rate
    with: { per_second: "${per_second}", count: "${count}" }
    event_time: { field: time, lag: 1s }
    placement: &own { keeps: turnover }

bolts:
  seen:
    use: dedupe
    parallelism: 2
    with: { within: 1m }
    inputs: [{ from: numbers, grouping: fields, by: [n] }]
    placement: *own
  totals:
    use: window
    with: { size: 10s, aggregates: { numbers: count(), total: sum(n) } }
    inputs: [{ from: seen, grouping: global }]
    placement: *own
  save:
    use: file
    with: { path: totals.jsonl, if_exists: replace }
    inputs: [totals]
    placement: *own
