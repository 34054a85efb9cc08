name: compared
variables: { trips: trips.csv, zones: zones.csv }
spouts:
  trips:
    use: file
    with:
      path: ${trips}
      pick: &picked
        start: tpep_pickup_datetime
        end: tpep_dropoff_datetime
        origin: PULocationID
        goal: DOLocationID
        fare: fare_amount
        tip: tip_amount
    emits: &trip { start: time, end: time, origin: int, goal: int, fare: float, tip: float, color: string }
    event_time: { field: start, lag: all }
  arrivals:
    use: file
    with: { path: "${trips}", pick: *picked }
    emits: *trip
    event_time: { field: end, lag: all }
bolts:
  select:
    use: select
    parallelism: 2
    inputs: [trips]
    with:
      where: tip > fare * 0.2 && (color == 'green' || origin % 2 == 0) && !(goal in [1, 161])
      fields:
        origin: origin
        share: tip / fare
        seconds: (end - start).getSeconds()
        hour: start.getHours('America/New_York')
        label: "(fare > 20 ? 'long ' : 'short ') + color.upper().substring(0, 2)"
  inner:
    use: join
    parallelism: 3
    inputs: &sides
      - { from: arrivals, grouping: fields, by: [goal] }
      - { from: trips, grouping: fields, by: [origin] }
    with:
      within: 5m
      fields: &pair { zone: goal, came: int(left.end), went: int(right.start), fares: left.fare + right.fare }
  full:
    use: join
    parallelism: 2
    inputs: *sides
    with: { after: 10m, type: full, where: left.color == right.color, fields: *pair }
  latest:
    use: join
    parallelism: 3
    inputs: *sides
    with: { type: as-of, fields: { zone: goal, came: int(left.end), went: "coalesce(int(right.start), -1)" } }
  daily:
    use: window
    parallelism: 2
    inputs: [{ from: trips, grouping: fields, by: [origin] }]
    with:
      size: 3650d
      aggregates:
        days: count(distinct start.truncate('day', 'America/New_York'))
        weeks: count(distinct start.format('%G-%V')) where tip > 0
        cents: sum(int(round((fare + tip) * 100))) where color == 'yellow'
        longest: max_by(goal, (end - start).getSeconds() * 1000 + goal)
        first: min_by(goal, int(start) * 1000 + goal)
  moving:
    use: over
    parallelism: 2
    inputs: [{ from: trips, grouping: fields, by: [origin] }]
    with:
      size: 3
      aggregates: { count: count(), earliest: min(int(start)), previous: lag(int(start)) }
  moved: { use: select, inputs: [moving], with: { fields: { zone: origin, at: int(start), count: count, earliest: earliest, previous: previous } } }
  days: { use: select, inputs: [daily], with: { fields: [origin, days, weeks, cents, longest, first] } }
  lookup:
    use: lookup
    parallelism: 2
    inputs: [trips]
    with:
      table: ${zones}
      match: { goal: LocationID }
      fields: [zone, borough]
      missing: keep
      duplicates: all
  looked: { use: select, inputs: [lookup], with: { fields: { at: int(start), goal: goal, zone: zone, borough: borough } } }
  sketches:
    use: window
    inputs: [{ from: trips, grouping: fields, by: [color] }]
    with:
      size: 3650d
      aggregates:
        zones: top_k(origin, 10)
        fares: top_k(fare, 10)
        times: approx_distinct(start)
        tail: approx_quantile(fare, 0.9)
  a: { use: file, with: { path: select.jsonl }, inputs: [select] }
  b: { use: file, with: { path: inner.jsonl }, inputs: [inner] }
  c: { use: file, with: { path: full.jsonl }, inputs: [full] }
  d: { use: file, with: { path: lookup.jsonl }, inputs: [looked] }
  e: { use: file, with: { path: sketches.jsonl }, inputs: [sketches] }
  f: { use: file, with: { path: as-of.jsonl }, inputs: [latest] }
  g: { use: file, with: { path: aggregates.jsonl }, inputs: [days] }
  h: { use: file, with: { path: over.jsonl }, inputs: [moved] }
