# A thousand sensors report every 5 s, late and out of order. This gives each one's average over the
# last 10 minutes, every minute, and sets aside the readings that come too late.
name: sensors
variables:
  input: /dev/null          # a CSV file with sensor, timestamp and value; without one, readings are made up
  output: averages.csv
  late: late.csv
  size: 10m
  slide: 1m
  lag: 30s                  # or `all`, for a file in any order
  sensors: 1000             # these three are for the made-up readings
  minutes: 30
  live: false               # from now on, as the clock goes, and without end

spouts:
  generated:
    code: readings.rs
    with: { instead: "${input}", sensors: "${sensors}", minutes: "${minutes}", live: "${live}" }
    emits: &reading { sensor: string, timestamp: time, value: float }
    event_time: &timing { field: timestamp, lag: "${lag}" }
  recorded:
    use: file
    with: { path: "${input}", format: csv }
    emits: *reading
    event_time: *timing

bolts:
  average:
    use: window
    parallelism: 2
    inputs:
      - { from: generated, grouping: fields, by: [sensor] }
      - { from: recorded, grouping: fields, by: [sensor] }
    with:
      size: ${size}
      slide: ${slide}
      aggregates:
        n: count()
        mean: avg(value)
  save:
    use: file
    with: { path: "${output}", if_exists: replace }
    inputs: [average]
  aside:
    use: file
    with: { path: "${late}", if_exists: replace }
    inputs: [average.late]

tests:
  a reading is in its windows, unless it is late for one:
    feed:
      into: average
      from: recorded
      tuples:
        - [a, "2024-05-01T12:00:10Z", 1]
        - [a, "2024-05-01T12:05:00Z", 3]
        - [a, "2024-05-01T12:00:20Z", 100]
    expect:
      from: average.late
      tuples: [{ value: 100 }]
