# The same as filter-rust.yaml, with a built-in.
name: filter-select
variables: { input: payments.csv, repeat: 1, output: large.csv }
spouts:
  payments:
    use: file
    with: { path: "${input}", repeat: "${repeat}" }
    emits: { id: int, amount: int, country: string }
bolts:
  large:
    use: select
    with: { where: amount > 1000 && country != 'NO' }
    inputs: [payments]
  save: { use: file, with: { path: "${output}", if_exists: replace }, inputs: [large] }
