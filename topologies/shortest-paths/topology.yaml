# The shortest distance from `start` to every place, as one-way roads arrive. A place whose distance
# shrinks tells its neighbours through a cycle, so a place's last record is its distance.
name: shortest-paths
variables:
  input: topologies/shortest-paths/roads.csv
  output: "-"
  start: Alder
  length: km                # the column with a road's length

spouts:
  roads:
    use: file
    with: { path: "${input}", pick: { place: origin, length: "${length}" } }
    emits: { place: string, destination: string, length: int }

bolts:
  relax:
    code: relax.rs
    stateful: true
    parallelism: 2
    with: { start: "${start}" }
    inputs:
      - { from: roads, grouping: fields, by: [place] }
      - { from: relax.offers, grouping: fields, by: [place], feedback: true }
    emits: { place: string, distance: int }
    streams:
      offers: { place: string, distance: int }
  save:
    use: file
    with: { path: "${output}", if_exists: replace }
    inputs: [relax]

tests:
  a road that arrives last reaches the places beyond it:
    feed:
      into: roads
      tuples: [[Birch, Cedar, 4], [Cedar, Birch, 4], [Elm, Alder, 1], [Alder, Birch, 3]]
    expect: { from: relax, tuples: [[Alder, 0], [Birch, 3], [Cedar, 7]] }
