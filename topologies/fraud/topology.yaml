# Alerts on a large amount, on many payments from one account within an hour, and on a recipient
# whom the account has not paid in the last 24 hours.
name: fraud
variables:
  input: topologies/fraud/payments.csv
  output: "-"
  large: 5000               # this amount or more
  many: 5                   # this many payments
  lag: 1m                   # or `all`, for a file in any order

spouts:
  received:
    use: file
    with: { path: "${input}" }
    emits: { id: string, at: time, account: string, recipient: string, amount: float }
    event_time: { field: at, lag: "${lag}" }

bolts:
  # A terminal that hears no answer sends its payment again.
  payments:
    use: dedupe
    inputs: [{ from: received, grouping: fields, by: [id] }]
    with: { within: 1h }

  large:
    use: select
    inputs: [payments]
    with:
      where: amount >= ${large}
      fields: { rule: "'large'", account: account, at: at, id: id, amount: amount }

  # A pattern sees every hour, where a window would see only those that start on its slide.
  many:
    use: pattern
    parallelism: 2
    inputs: [{ from: payments, grouping: fields, by: [account] }]
    with:
      within: 1h
      overlap: false
      steps:
        - { name: burst, times: "${many}" }
      fields:
        rule: "'many'"
        account: account
        at: match_end
        id: burst[size(burst) - 1].id
        amount: burst.map(it, it.amount).sum()

  # Each payment is joined with the day before it. One that finds no partner has a new recipient.
  history:
    use: select
    inputs: [payments]
    with:
      fields: { account: account, recipient: recipient, paid_at: at }
  paired:
    use: join
    parallelism: 2
    inputs:
      - { from: payments, grouping: fields, by: [account, recipient] }
      - { from: history, grouping: fields, by: [account, recipient] }
    with: { type: left, before: 24h, where: paid_at < at }
  new:
    use: select
    inputs: [paired]
    with:
      where: paid_at == null
      fields: { rule: "'new recipient'", account: account, at: at, id: id, amount: amount }

  save:
    use: file
    with: { path: "${output}", if_exists: replace }
    inputs: [large, many, new]

tests:
  a recipient is new again only after a day with no payment:
    feed:
      into: payments
      tuples:
        - [p1, "2024-05-01T00:00:00Z", ann, baker, 5]
        - [p2, "2024-05-01T20:00:00Z", ann, baker, 5]
        - [p3, "2024-05-02T20:00:00Z", ann, baker, 5]
        - [p4, "2024-05-03T20:00:01Z", ann, baker, 5]
    expect:
      from: new
      tuples: [{ id: p1 }, { id: p4 }]
