name: as-of
checkpoint_interval: 250ms    # so that the short run, too, is many checkpoints long
spouts:
  events:
    use: file
    with: { path: "${input}", time_format: unix_ms }
    emits: { kind: string, currency: int, n: int, at: time }
    event_time: { field: at, lag: 1s }
bolts:
  orders: { use: select, inputs: [events], with: { where: "kind == 'order'", fields: { currency: currency, order: n } } }
  rates: { use: select, inputs: [events], with: { where: "kind == 'rate'", fields: { currency: currency, rate: n } } }
  priced:
    use: join
    inputs: [{ from: orders, grouping: fields, by: [currency] }, { from: rates, grouping: fields, by: [currency] }]
    with: { type: as-of, missing: drop, fields: [order, rate] }
  save: { use: file, with: { path: "${output}", if_exists: replace }, inputs: [priced] }
