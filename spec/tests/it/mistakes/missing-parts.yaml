spouts:
  lines: { use: file }
  records: { use: file, with: { path: a.jsonl } }
bolts:
  alone: { use: console }
  vague: { inputs: [lines] }
  keyed: { code: a.rs, inputs: [{ from: lines, grouping: fields }] }
  after: { use: console, inputs: [keyed] }
