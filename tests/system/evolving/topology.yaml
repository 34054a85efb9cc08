name: orders
variables:
  brokers:
  database:
  key_groups: 16
  wait: 30s
  fields: { kind: string, shop: string, id: int, cents: int, at: time }
  aggregates: { orders: count(), total: sum(cents) }
checkpoint_interval: 100ms
key_groups: ${key_groups}
workers: 2
spouts:
  events:
    use: kafka
    with: { brokers: "${brokers}", topic: events }
    emits: ${fields}
    event_time: { field: at }
bolts:
  placed: { use: select, inputs: [events], with: { where: kind == 'order' } }
  paid: { use: select, inputs: [events], with: { where: kind == 'payment' } }
  minutes:
    use: window
    parallelism: 2
    inputs: [{ from: placed, grouping: fields, by: [shop] }]
    with: { size: 1m, aggregates: "${aggregates}" }
  totals:
    use: postgres
    inputs: [minutes]
    with: { url: "${database}", table: totals, key: [shop, window_start] }
  pairs:
    use: join
    parallelism: 2
    inputs:
      - { from: placed, grouping: fields, by: [id] }
      - { from: paid, grouping: fields, by: [id] }
    with: { after: "${wait}", type: left, fields: { id: left.id, payment: right.id } }
  unpaid: { use: select, inputs: [pairs], with: { where: payment == null, fields: { id: id } } }
  alerts: { use: postgres, inputs: [unpaid], with: { url: "${database}", table: alerts } }
