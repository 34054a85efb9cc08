# Each key finds its row.
name: lookup
variables: { input: keys.csv, table: table.csv, memory: 16MiB, output: found.csv }
spouts:
  keys: { use: file, with: { path: "${input}" }, emits: { id: int } }
bolts:
  found:
    use: lookup
    inputs: [keys]
    with: { table: "${table}", match: { id: id }, fields: [name], memory: "${memory}" }
  save: { use: file, with: { path: "${output}", if_exists: replace }, inputs: [found] }
