# Sends each line under every grouping to a bolt of three tasks, and records which task got it.
name: groupings
variables:
  input: topologies/groupings/animals.txt
  output: "-"               # standard output

spouts:
  lines:
    use: file
    with: { path: "${input}", format: lines }
    emits: [line]

bolts:
  # Only code can name a task, and `direct` needs a stream to itself.
  choose:
    code: bolts.rs:ByLength
    inputs: [lines]
    emits: [line]

  shuffle: &witness
    code: bolts.rs:Witness
    parallelism: 3
    inputs: [{ from: lines, grouping: shuffle }]
    emits: [grouping, task, line]
  none:
    <<: *witness
    inputs: [{ from: lines, grouping: none }]
  local-or-shuffle:
    <<: *witness
    inputs: [{ from: lines, grouping: local-or-shuffle }]
  fields:
    <<: *witness
    inputs: [{ from: lines, grouping: fields, by: [line] }]
  partial-key:
    <<: *witness
    inputs: [{ from: lines, grouping: partial-key, by: [line] }]
  all:
    <<: *witness
    inputs: [{ from: lines, grouping: all }]
  global:
    <<: *witness
    inputs: [{ from: lines, grouping: global }]
  direct:
    <<: *witness
    inputs: [{ from: choose, grouping: direct }]

  save:
    use: file
    with: { path: "${output}", format: jsonl, if_exists: replace }
    inputs: [shuffle, none, local-or-shuffle, fields, partial-key, all, global, direct]
