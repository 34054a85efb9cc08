# `goals` and `some` depend on the order of arrival, so each is fed by one task.
name: chained
checkpoint_interval: 50ms
variables: { tasks: 1, per_second: }
spouts:
  trips:
    use: file
    with:
      path: trips.csv
      per_second: ${per_second}
      pick: { at: tpep_pickup_datetime, origin: PULocationID, goal: DOLocationID, fare: fare_amount }
    emits: { at: time, origin: int, goal: int, fare: float }
    event_time: { field: at, lag: 30s }
bolts:
  zoned:
    use: lookup
    parallelism: ${tasks}
    inputs: [trips]
    with: { table: zones.csv, match: { origin: LocationID }, fields: { borough: string }, missing: drop, duplicates: first }
  dear: { use: select, parallelism: "${tasks}", inputs: [trips], with: { where: fare > 40 } }
  pairs:
    use: join
    parallelism: ${tasks}
    inputs:
      - { from: dear, grouping: fields, by: [goal] }
      - { from: zoned, grouping: fields, by: [origin] }
    with: { after: 1m, type: full }
  rises:
    use: pattern
    parallelism: ${tasks}
    inputs: [{ from: zoned, grouping: fields, by: [borough] }]
    with:
      within: 2m
      steps:
        - { name: low }
        - { name: higher, where: fare > prev.fare, times: 2.., skip: none }
  lone_rises:
    use: pattern
    parallelism: ${tasks}
    inputs: [{ from: rises, grouping: fields, by: [borough] }]
    with:
      within: 1m
      steps: [{ name: rise }, { name: later, absent: true, where: match_end > rise.match_end }]
      fields: { borough: borough, at: rise.match_end }
  ends: { use: select, inputs: [trips], with: { where: fare > 0, fields: { goal: "goal == null ? 0 : goal" } } }
  goals:
    use: dedupe
    parallelism: ${tasks}
    inputs: [{ from: ends, grouping: fields, by: [goal] }]
    with: { within: 30d, late: drop }
  some:
    use: sample
    parallelism: ${tasks}
    inputs: [{ from: trips, grouping: fields, by: [origin] }]
    with: { size: 2, every: 10m, late: drop }
  keys: { use: sample, parallelism: "${tasks}", inputs: [trips], with: { share: 0.1, by: [goal] } }
  save:
    use: file
    with: { path: out.jsonl }
    inputs: [pairs, pairs.late, rises, rises.late, lone_rises, goals, some, keys]
