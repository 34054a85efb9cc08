name: changes
spouts:
  rows:
    use: file
    with: { path: rows.jsonl }
    emits: { id: int, at: time, n: int }
    event_time: { field: at }
    changes: { key: [id] }
  no-op: { use: file, with: { path: a.jsonl }, emits: [id], changes: retract }
  no-field: { use: file, with: { path: b.jsonl }, emits: [id], changes: { key: [di] }, parallelism: 2 }
  db: { use: postgres, with: { url: "postgres://gale@db/shop", tables: [a, b] }, streams: { a: [id] } }
  plain: { use: file, with: { path: c.jsonl }, emits: { at: time, n: int }, event_time: { field: at } }
bolts:
  window: { use: window, inputs: [rows], with: { size: 1m, aggregates: { n: count() } } }
  own: { code: own.py, inputs: [rows] }
  hook: { use: http, inputs: [rows], with: { url: "http://hook/" } }
  table: { use: postgres, inputs: [rows], with: { url: "postgres://gale@db/shop", table: t } }
  hasty: { use: postgres, inputs: [rows], commit: immediate, with: { url: "postgres://gale@db/shop", table: t, key: id } }
  latest: { use: aggregate, inputs: [rows], with: { aggregates: { n: last(n) } } }
  best: { use: top, inputs: [plain], with: { n: 3, order_by: m desc } }
  unchanging: { use: console, inputs: [{ from: plain, changes: true }] }
  sessions: { use: window, inputs: [plain], tick: 1s, with: { gap: 1m, output: update, aggregates: { n: count() } } }
  total: { use: aggregate, inputs: [sessions], with: { aggregates: { n: sum(n) } } }
  interval:
    use: join
    inputs: [{ from: plain, grouping: fields, by: [n] }, { from: rows, grouping: fields, by: [n] }]
    with: { within: 1m }
