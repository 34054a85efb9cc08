name: keyed
spouts:
  orders:
    use: file
    with: { path: orders.csv }
    emits: { id: int, at: time }
    event_time: { field: at }
  payments:
    use: file
    with: { path: payments.csv }
    emits: { order: string, at: time }
bolts:
  pairs:
    use: join
    inputs:
      - { from: orders, grouping: fields, by: [id] }
      - { from: payments, grouping: fields, by: [order] }
    with: { within: 1m }
  alone: { use: join, inputs: [orders] }
  once: { use: dedupe, inputs: [orders], with: { within: 1h } }
  steps:
    use: pattern
    inputs: [{ from: orders, grouping: fields, by: [id] }]
    with:
      within: 1m
      steps:
        - { name: first, absent: true }
        - { name: second, where: third.id == id, times: 3..2 }
        - { name: third, from: payments, wehre: id > 1 }
