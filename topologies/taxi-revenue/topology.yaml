# What taxis earn each day, by the borough in which they pick up.
name: taxi-revenue
variables:
  input: topologies/taxi-revenue/trips.csv
  zones: topologies/taxi-revenue/zones.csv
  output: "-"
  size: 1d
  timezone: America/New_York
  lag: all                  # the file is in no order; a live feed needs a time here

spouts:
  trips:
    use: file
    with:
      path: ${input}
      timezone: ${timezone}
      pick: { at: tpep_pickup_datetime, zone: PULocationID, paid: total_amount }
    emits: { at: time, zone: int, paid: float }
    event_time: { field: at, lag: "${lag}" }

bolts:
  located:
    use: lookup
    inputs: [trips]
    with:
      table: ${zones}
      match: { zone: LocationID }
      fields: [borough]
      # New York's own table lacks some zones, and has a row for each island of others.
      missing: keep
      duplicates: first
  totals:
    use: window
    parallelism: 2
    inputs: [{ from: located, grouping: fields, by: [borough] }]
    with:
      size: ${size}
      timezone: ${timezone}
      aggregates:
        trips: count()
        revenue: sum(paid)
  report:
    use: select
    inputs: [totals]
    with:
      fields:
        borough: "borough == null ? 'Unknown' : borough"
        since: window_start
        trips: trips
        revenue: math.round(revenue * 100) / 100.0
  save:
    use: file
    with: { path: "${output}", if_exists: replace }
    inputs: [report]
