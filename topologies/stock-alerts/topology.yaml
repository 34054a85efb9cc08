# Two patterns in each stock's prices: a rebound after several falls in a row, and a sharp drop
# that is not made good.
name: stock-alerts
variables:
  input: topologies/stock-alerts/prices.csv
  output: "-"
  falls: 3
  drop: 0.2                 # from one price to the next
  within: 190d              # for monthly prices
  lag: all                  # the file has one symbol after another; a live feed needs a time here

spouts:
  prices:
    use: file
    with: { path: "${input}" }
    emits: { symbol: string, date: time, price: float }
    event_time: { field: date, lag: "${lag}" }

bolts:
  rebound:
    use: pattern
    parallelism: 2
    inputs: &by_symbol [{ from: prices, grouping: fields, by: [symbol] }]
    with:
      within: ${within}
      steps:
        - { name: top }
        - { name: falls, where: price < prev.price, times: "${falls}", skip: none }
        - { name: rise, where: price > prev.price, skip: none }
      fields:
        alert: "'rebound'"
        symbol: symbol
        date: rise.date
        high: top.price
        low: falls.map(it, it.price).min()
  slump:
    use: pattern
    parallelism: 2
    inputs: *by_symbol
    with:
      within: ${within}
      steps:
        - { name: top }
        - { name: drop, where: "price <= top.price * (1 - ${drop})", skip: none }
        - { name: recovery, where: price >= top.price, absent: true }
      fields:
        alert: "'slump'"
        symbol: symbol
        date: drop.date
        high: top.price
        low: drop.price
  save:
    use: file
    with: { path: "${output}", if_exists: replace }
    inputs: [rebound, slump]

tests:
  a drop that is made good in time is no slump:
    feed:
      into: slump
      tuples:
        - [QUICK, "2024-01-01T00:00:00Z", 100]
        - [QUICK, "2024-02-01T00:00:00Z", 70]
        - [QUICK, "2024-06-01T00:00:00Z", 100]
        - [SLOW, "2024-01-01T00:00:00Z", 100]
        - [SLOW, "2024-02-01T00:00:00Z", 70]
        - [SLOW, "2024-08-01T00:00:00Z", 100]
    expect:
      from: slump
      tuples: [{ symbol: SLOW, high: 100, low: 70 }]
