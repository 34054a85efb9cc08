# The same as filter-select.yaml, with code.
name: filter-rust
variables: { input: payments.csv, repeat: 1, output: large.csv }
spouts:
  payments:
    use: file
    with: { path: "${input}", repeat: "${repeat}" }
    emits: { id: int, amount: int, country: string }
bolts:
  large:
    code: bolts.rs:Large
    emits: { id: int, amount: int, country: string }
    inputs: [payments]
  save: { use: file, with: { path: "${output}", if_exists: replace }, inputs: [large] }
