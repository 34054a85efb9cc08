# Each team's score in each minute of play. A player who was offline sends old points on coming
# back, and their minute is then emitted again: its last record is its score.
name: game-scores
variables:
  input: topologies/game-scores/points.jsonl
  output: "-"
  late: late.csv
  lag: 10m                  # how long a minute stays open for those who are offline
  per_second:               # unlimited; at 20, the corrections can be watched

spouts:
  points:
    use: file
    with: { path: "${input}", format: jsonl, per_second: "${per_second}" }
    emits: { at: time, team: string, player: string, points: int }
    event_time: { field: at, lag: "${lag}" }

bolts:
  scores:
    use: window
    parallelism: 2
    tick: 500ms
    inputs: [{ from: points, grouping: fields, by: [team] }]
    with:
      size: 1m
      output: update
      aggregates:
        score: sum(points)
  save:
    use: file
    with: { path: "${output}", if_exists: replace }
    inputs: [scores]
  aside:
    use: file
    with: { path: "${late}", if_exists: replace }
    inputs: [scores.late]

tests:
  old points count for their own minute, until it closes:
    feed:
      into: scores
      tuples:
        - ["2024-05-01T20:00:10Z", red, ann, 1]
        - ["2024-05-01T20:09:00Z", red, ann, 2]
        - ["2024-05-01T20:00:20Z", red, bob, 4]
        - ["2024-05-01T20:11:00Z", red, ann, 8]
        - ["2024-05-01T20:00:30Z", red, cy, 16]
    expect:
      - { from: scores, tuples: [{ score: 5 }, { score: 2 }, { score: 8 }] }
      - { from: scores.late, tuples: [{ player: cy }] }
