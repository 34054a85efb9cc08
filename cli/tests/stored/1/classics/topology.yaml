name: classics
variables: { follow: false }
spouts:
  rows:
    use: file
    with: { path: in.csv, header: false, time_format: unix, follow: "${follow}" }
    emits: { at: time, key: string, n: int }
    event_time: { field: at, lag: 1s }
bolts:
  even: { use: select, inputs: [rows], with: { where: n % 2 == 0 } }
  odd: { use: select, inputs: [rows], with: { where: n % 2 == 1 } }
  pairs:
    use: join
    inputs: [{ from: even, grouping: fields, by: [key] }, { from: odd, grouping: fields, by: [key] }]
    with: { within: 10s, type: full, fields: { even: left.n, odd: right.n } }
  once: { use: dedupe, inputs: &keyed [{ from: rows, grouping: fields, by: [key] }], with: { within: 1m } }
  rises:
    use: pattern
    inputs: *keyed
    with:
      within: 1m
      steps: [{ name: low }, { name: higher, where: n > prev.n, times: 3 }]
      fields: { rise: "[low.n] + higher.map(it, it.n)" }
  some: { use: sample, inputs: *keyed, with: { size: 10, every: 1m } }
  sampled: { use: select, inputs: [some], with: { fields: { sampled: n } } }
  sketches:
    use: window
    inputs: [rows]
    with:
      size: all
      aggregates: { keys: approx_distinct(key), middle: "approx_quantile(n, 0.5)", top: "top_k(key, 1)" }
  save:
    use: file
    with: { path: out.jsonl, if_exists: replace }
    inputs: [pairs, once, rises, sampled, sketches]
