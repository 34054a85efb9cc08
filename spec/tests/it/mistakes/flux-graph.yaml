name: graph
spouts:
  - { id: words, className: org.apache.storm.testing.TestWordSpout }
bolts:
  - { id: count, className: org.apache.storm.testing.TestWordCounter }
  - { id: again, className: org.apache.storm.testing.TestWordCounter }
  - { id: the log, className: org.apache.storm.flux.wrappers.bolts.LogInfoBolt }
streams:
  - { from: words, to: count, grouping: { type: FIELDS, args: [wrod] } }
  - { from: count, to: again, grouping: { type: SHUFFLE } }
  - { from: again, to: count, grouping: { type: SHUFFLE } }
  - { from: words, to: the log, grouping: { type: DIRECT } }
