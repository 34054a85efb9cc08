# Orders that are not paid in time.
name: pattern
variables: { input: events.csv, within: 10s, output: unpaid.csv }
guarantee: exactly-once
checkpoint_interval: 100ms    # so that the short run, too, is many checkpoints long
spouts:
  events:
    use: file
    with: { path: "${input}", time_format: unix_ms }
    emits: { kind: string, id: int, amount: int, at: time }
    event_time: { field: at }
bolts:
  unpaid:
    use: pattern
    inputs: [{ from: events, grouping: fields, by: [id] }]
    with:
      within: ${within}
      steps:
        - { name: order, where: kind == 'order' }
        - { name: payment, absent: true, where: kind == 'payment' && amount == order.amount }
      fields: [id]
  save: { use: file, with: { path: "${output}", if_exists: replace }, inputs: [unpaid] }
