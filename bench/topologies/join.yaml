# Orders with their payments. They come from one spout, so that neither side runs ahead.
name: join
variables: { input: events.csv, within: 10s, output: paid.csv }
guarantee: exactly-once
checkpoint_interval: 100ms    # so that the short run, too, is many checkpoints long
spouts:
  events:
    use: file
    with: { path: "${input}", time_format: unix_ms }
    emits: { kind: string, id: int, amount: int, at: time }
    event_time: { field: at }
bolts:
  orders: { use: select, with: { where: kind == 'order' }, inputs: [events] }
  payments: { use: select, with: { where: kind == 'payment' }, inputs: [events] }
  paid:
    use: join
    inputs:
      - { from: orders, grouping: fields, by: [id] }
      - { from: payments, grouping: fields, by: [id] }
    with: { after: "${within}", type: left, fields: { id: id, paid: right.amount } }
  save: { use: file, with: { path: "${output}", if_exists: replace }, inputs: [paid] }
