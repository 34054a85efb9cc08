# Orders with their payments, from two spouts that go at different speeds.
name: join
variables: { input: events.csv, within: 10s, output: paid.csv }
guarantee: exactly-once
checkpoint_interval: 250ms    # so that the short run, too, is several checkpoints long
spouts:
  events: &file
    use: file
    with: { path: "${input}", time_format: unix_ms }
    emits: { kind: string, id: int, amount: int, at: time }
    event_time: { field: at }
  again: *file
bolts:
  orders: { use: select, with: { where: kind == 'order' }, inputs: [events] }
  # With a third as many tuples for the join to take, this side would run ahead.
  payments: { use: select, with: { where: kind == 'payment' && id % 3 == 0 }, inputs: [again] }
  paid:
    use: join
    inputs:
      - { from: orders, grouping: fields, by: [id] }
      - { from: payments, grouping: fields, by: [id] }
    with: { after: "${within}", type: left, fields: { id: id, paid: right.amount } }
  save: { use: file, with: { path: "${output}", if_exists: replace }, inputs: [paid] }
