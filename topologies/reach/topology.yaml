# Storm's reach query: how many people follow anyone who has shared a link. Ask with
#   curl localhost:3774/drpc/reach/example.org/storm
name: reach
variables:
  listen: 3774
  shares: topologies/reach/shares.jsonl
  followers: topologies/reach/followers.jsonl

spouts:
  reach:
    use: request
    with: { listen: "${listen}" }
    emits: { link: string }

bolts:
  sharers:
    use: lookup
    inputs: [reach]
    with: { table: "${shares}", match: { link: link }, fields: { users: list }, missing: keep }
  parts:                    # `count` must know how many tuples to wait for
    use: select
    inputs: [sharers]
    with:
      fields:
        request: request
        users: users
        parts: "users == null || size(users) == 0 ? 1 : size(users)"
  each:
    use: flatten
    inputs: [parts]
    with: { field: users, as: user, empty: keep }
  followers:
    use: lookup
    parallelism: 2
    inputs: [each]
    with: { table: "${followers}", match: { user: user }, fields: { followers: list }, missing: keep }
  count:
    code: count.rs
    parallelism: 2
    tick: 30s
    inputs: [{ from: followers, grouping: fields, by: [request] }]
    emits: { request: string, reach: int }
  answer:
    use: reply
    inputs: [count]

tests:
  someone who follows two sharers counts once:
    feed:
      into: count
      tuples: [[first, ann, 2, [cy, di]], [other, ann, 2, [cy, di]], [first, bob, 2, [di, eve]]]
    expect: { from: count, tuples: [[first, 3]] }
