# Online k-means. It emits the centres within a second of their moving, so a cluster's last record
# is its present centre.
name: k-means
variables:
  input: topologies/k-means/places.jsonl
  output: "-"
  point: geometry.coordinates             # where a record has its list of numbers
  dimensions: 2             # how many of them to use
  k: 4

spouts:
  points:
    use: file
    with: { path: "${input}", pick: { point: "${point}" } }
    emits: { point: list }

bolts:
  centres:
    code: centres.rs
    stateful: true
    with: { k: "${k}", dimensions: "${dimensions}" }
    inputs: [{ from: points, grouping: global }]
    emits: { cluster: int, points: int, centre: list }
  save:
    use: file
    with: { path: "${output}", if_exists: replace }
    inputs: [centres]

tests:
  a centre is the mean of its points:
    feed:
      into: centres
      tuples: [[[0, 0]], [[0, 0]], [[50, 0]], [[0, 50]], [[50, 50]], [[3, 6]], [[52, 54]]]
    expect:
      from: centres
      tuples: [[0, 3, [1, 2]], [1, 1, [50, 0]], [2, 1, [0, 50]], [3, 2, [51, 52]]]
