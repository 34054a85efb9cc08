name: tables
workers: 2
checkpoint_interval: 100ms
spouts:
  orders:
    use: file
    with: { path: orders.jsonl, follow: true }
    emits: { id: int, customer: int, product: string, price: decimal, weight: float, tags: list, _op: string }
    changes: { key: [id] }
  customers:
    use: file
    with: { path: customers.jsonl, follow: true }
    emits: { id: int, country: string, _op: string }
    changes: retract
bolts:
  products:
    use: aggregate
    inputs: [{ from: orders, grouping: fields, by: [product] }]
    with:
      aggregates:
        orders: count()
        revenue: sum(price)
        dear: count() where price > 50
        least: min(price)
        most: max(weight)
        mean: avg(weight)
        spread: stddev(weight)
        middle: median(weight)
        buyers: count(distinct customer)
        newest: max_by(price, id)
  sizes:
    use: aggregate
    inputs: [{ from: products, grouping: fields, by: [orders] }]
    with: { aggregates: { products: count(), revenue: sum(revenue), names: collect(product) } }
  all: { use: aggregate, inputs: [sizes], with: { aggregates: { sizes: count(), revenue: sum(revenue) } } }
  best: { use: top, inputs: [products], with: { n: 3, order_by: [revenue desc, product], rank: rank } }
  cheapest:
    use: top
    inputs: [{ from: orders, grouping: fields, by: [customer] }]
    with: { n: 2, order_by: "price, id desc" }
  heavy: { use: select, inputs: [orders], parallelism: 2, with: { where: weight > 5, fields: [customer, product] } }
  tagged: { use: flatten, inputs: [orders], with: { field: tags, as: tag } }
  tags: { use: aggregate, inputs: [{ from: tagged, grouping: fields, by: [tag] }], with: { aggregates: { n: count() } } }
  inner:
    use: join
    inputs: &sides [{ from: orders, grouping: fields, by: [customer] }, { from: customers, grouping: fields, by: [id] }]
    with: { fields: [id, price, country] }
  left: { use: join, inputs: *sides, with: { type: left, where: "country != 'no' || price > 50", fields: [id, country] } }
  full:
    use: join
    inputs: [{ from: heavy, grouping: fields, by: [customer] }, { from: customers, grouping: fields, by: [id] }]
    with: { type: full }
  countries:
    use: aggregate
    inputs: [{ from: inner, grouping: fields, by: [country] }]
    with: { aggregates: { revenue: sum(price), top: max(price) } }
  save-products: { use: file, inputs: [products], with: { path: products.out } }
  save-sizes: { use: file, inputs: [sizes], with: { path: sizes.out } }
  save-all: { use: file, inputs: [all], with: { path: all.out } }
  save-best: { use: file, inputs: [best], with: { path: best.out } }
  save-cheapest: { use: file, inputs: [cheapest], with: { path: cheapest.out } }
  save-tags: { use: file, inputs: [tags], with: { path: tags.out } }
  save-left: { use: file, inputs: [left], with: { path: left.out } }
  save-full: { use: file, inputs: [full], with: { path: full.out } }
  save-countries: { use: file, inputs: [countries], with: { path: countries.out } }
