# The connected components of a graph whose edges come as a stream. It emits each edge that makes
# two components one.
name: components
variables:
  input: topologies/components/routes.csv
  output: "-"
  from: origin              # the columns with an edge's ends
  to: destination

spouts:
  edges:
    use: file
    with: { path: "${input}", pick: { a: "${from}", b: "${to}" } }
    emits: { a: string, b: string }

bolts:
  links:
    use: select
    inputs: [edges]
    with: { where: a != null && b != null && a != b }
  merges:
    code: merge.rs
    stateful: true
    inputs: [{ from: links, grouping: global }]
    emits: { a: string, b: string, component: string, absorbed: string, size: int, components: int }
  save:
    use: file
    with: { path: "${output}", if_exists: replace }
    inputs: [merges]

tests:
  only an edge between two components is a merge:
    feed: { into: links, tuples: [[p, q], [r, s], [q, p], [t, t], [s, q], [p, r]] }
    expect:
      from: merges
      ordered: true
      tuples: [[p, q, p, q, 2, 1], [r, s, r, s, 2, 2], [s, q, r, p, 4, 1]]
