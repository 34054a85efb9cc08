name: windows
guarantee: at-least-once
spouts:
  plain: { use: file, with: { path: a.csv, timezone: Mars/Base }, emits: [at, name] }
  text: { use: file, with: { path: b.csv }, emits: [at], event_time: { field: at, lag: soon } }
  typo: { use: rate, event_time: { field: tiem, split: n } }
  lines: { use: file, with: { path: c.txt, header: false } }
bolts:
  untimed: { use: window, inputs: [plain], with: { size: 1m, aggregates: { n: count() } } }
  sums:
    use: window
    inputs: [plain]
    with:
      size: 5
      aggregates:
        a: avg(name)
        b: mean(name)
        c: max(nmae)
        d: quantile(name)
  shapeless: { use: window, inputs: [typo] }
  holes: { use: window, inputs: [typo], with: { size: 1m, slide: 1h, aggregates: { n: count() } } }
  spread:
    use: window
    parallelism: 2
    inputs: [typo]
    with: { gap: 1m, output: update, aggregates: { window_end: count() } }
  orphan: { use: window, inputs: [nobody], with: { size: 1m, aggregates: { n: count() } } }
  show: { use: console, inputs: [orphan, sums, untimed.lat], event_time: { field: at } }
