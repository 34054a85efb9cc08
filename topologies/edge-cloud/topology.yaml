# Machines at the edge read 35,000 sensors and pass on only the high readings. The cloud keeps a
# running aggregate of those for each sensor: its last record is its present one.
# A cluster needs supervisors with `--label tier=edge` and `--label tier=cloud`.
name: edge-cloud
variables:
  input: /dev/null          # a CSV file with sensor and value; without one, readings are made up
  output: peaks.csv
  threshold: 70
  sensors: 35000            # these three are for the made-up readings
  readings: 175000
  per_second:               # unlimited

workers: 2

spouts:
  recorded:
    use: file
    placement: &edge { tier: edge }
    with: { path: "${input}", format: csv }
    emits: &reading { sensor: string, value: float }
  numbers:
    use: rate
    placement: *edge
    with: { count: "${readings}", per_second: "${per_second}" }

bolts:
  # Steps of 37 take every sensor to 70 or more within five readings.
  generated:
    use: select
    placement: *edge
    inputs: [numbers]
    with:
      where: r'''${input}''' == '/dev/null'
      fields:
        sensor: "'s' + string(n % ${sensors})"
        value: double((n % ${sensors} * 7 + n / ${sensors} * 37) % 100)
    emits: *reading
  high:
    use: select
    placement: *edge
    parallelism: 2
    inputs:
      - { from: recorded, grouping: local-or-shuffle }
      - { from: generated, grouping: local-or-shuffle }
    with:
      where: value >= ${threshold}

  running:
    use: window
    placement: &cloud { tier: cloud }
    parallelism: 4
    tick: 1s
    inputs: [{ from: high, grouping: fields, by: [sensor] }]
    with:
      size: all
      output: update
      aggregates:
        n: count()
        mean: avg(value)
        peak: max(value)
  report:
    use: select
    placement: *cloud
    inputs: [running]
    with: { fields: [sensor, n, mean, peak] }
  save:
    use: file
    placement: *cloud
    with: { path: "${output}", if_exists: replace }
    inputs: [report]
