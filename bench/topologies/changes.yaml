name: changes
checkpoint_interval: 100ms
spouts:
  accounts:
    use: postgres
    with: { url: "${url}", password: "${env:PASSWORD}", tables: accounts, primary_key: id }
    emits: { id: int, branch: int, balance: int, owner: string }
bolts:
  total:
    use: aggregate
    inputs: [accounts]
    with: { aggregates: { accounts: count(), balance: sum(balance) } }
  save: { use: file, with: { path: "${output}" }, inputs: [total] }
