# Orders and payments come from Kafka, and customers from PostgreSQL. No part of the job is code.
name: orders
variables:
  brokers: localhost:9092
  database: postgres://gale@localhost/shop
  until: never              # or `end`, to stop at what Kafka has now
  lag: 30s                  # how far out of order the orders and the payments may be
  pay_within: 30m

spouts:
  orders:
    use: kafka
    with: { brokers: "${brokers}", topic: orders, until: "${until}" }
    emits: { id: int, at: time, customer: int, product: string, quantity: int, price: decimal }
    event_time: &time { field: at, lag: "${lag}", idle: 1m }
  payments:
    use: kafka
    with: { brokers: "${brokers}", topic: payments, until: "${until}" }
    emits: { order: int, at: time }
    event_time: *time
  customers:
    use: postgres
    with: { url: "${database}", password: "${env:DB_PASSWORD}", tables: [customers], primary_key: id }
    emits: { id: int, country: string }

bolts:
  # A customer who moves abroad takes no earlier revenue along.
  located:
    use: join
    inputs:
      - { from: orders, grouping: fields, by: [customer] }
      - { from: customers, grouping: fields, by: [id] }
    with:
      type: as-of
      fields: { country: "coalesce(country, 'unknown')", total: price * quantity }
  revenue:
    use: window
    inputs: [{ from: located, grouping: fields, by: [country] }]
    with: { size: 1m, aggregates: { orders: count(), revenue: sum(total) } }

  sales:
    use: window
    inputs: [{ from: orders, grouping: fields, by: [product] }]
    with: { size: 1h, aggregates: { revenue: sum(price * quantity) } }
  best:
    use: top
    inputs: [sales]
    with: { window: input, n: 3, order_by: [revenue desc, product], rank: rank }

  paid:
    use: join
    inputs:
      - { from: orders, grouping: fields, by: [id] }
      - { from: payments, grouping: fields, by: [order] }
    with: { type: left, after: "${pay_within}" }
  unpaid:
    use: select
    inputs: [paid]
    with:
      where: right_at == null
      fields: { id: id, at: left_at, customer: customer, total: price * quantity }

  save-revenue: { use: file, with: { path: revenue.csv, if_exists: replace }, inputs: [revenue] }
  save-best: { use: file, with: { path: best.csv, if_exists: replace }, inputs: [best] }
  save-unpaid: { use: file, with: { path: unpaid.csv, if_exists: replace }, inputs: [unpaid] }

tests:
  an order counts for the country that its customer had then:
    feed:
      - into: customers
        tuples:
          - { id: 1, country: Norway }
          - { id: 1, country: Chile, _time: "2024-05-01T12:00:30Z" }
      - into: orders
        tuples:
          - [1, "2024-05-01T12:00:10Z", 1, tea, 3, 0.10]
          - [2, "2024-05-01T12:00:40Z", 1, rice, 1, 2.50]
      - { into: payments, tuples: [[1, "2024-05-01T12:05:00Z"]] }
    expect:
      - { from: revenue, tuples: [{ country: Norway, revenue: 0.30 }, { country: Chile, revenue: 2.50 }] }
      - { from: best, tuples: [{ product: rice, rank: 1 }, { product: tea, rank: 2 }] }
      - { from: unpaid, tuples: [{ id: 2 }] }
