name: expressions
spouts:
  rows:
    use: file
    with: { path: in.csv }
    emits: { item: string, price: float, at: time }
bolts:
  plain:
    use: select
    inputs: [rows]
    with:
      where: item == 'blåbær' && prise > 10
      fields:
        quoted: "'a' + price"
        short: price *
        called: item.lenght()
  long:
    use: select
    inputs: [rows]
    with:
      where: >
        price > 10 &&
        at > 'noon'
  sql: { use: select, inputs: [rows], with: { where: price > 1 and price < 2 } }
  number: { use: select, inputs: [rows], with: { where: price } }
  nothing: { use: select, inputs: [rows] }
  items: { use: flatten, inputs: [rows], with: { field: item } }
  some: { use: sample, inputs: [rows], with: { share: 10, by: [itme] } }
