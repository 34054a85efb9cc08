name: aggregates
spouts:
  sales:
    use: file
    with: { path: sales.csv }
    emits: { at: time, item: string, price: float, tags: list }
    event_time: { field: at }
bolts:
  totals:
    use: window
    inputs: [sales]
    with:
      size: 1m
      aggregates:
        misspelt: sum(prise * 2)
        text: sum(item + 's')
        filter: count() where price
        sql: count() filter (where price > 1)
        distinct: sum(distinct price)
        alone: max_by(item)
        unordered: max_by(item, tags)
        lag: lag(price)
  moving:
    use: over
    inputs: [sales]
    with: { aggregates: { mean: avg(price) } }
  far:
    use: over
    inputs: [sales]
    with: { aggregates: { back: "lag(price, 0)" } }
  endless:
    use: over
    inputs: [sales]
    with: { size: all, aggregates: { middle: median(price), price: count() } }
  latest:
    use: join
    inputs: [{ from: sales, grouping: fields, by: [item] }, { from: sales, grouping: fields, by: [item] }]
    with: { type: as-of, within: 1m }
