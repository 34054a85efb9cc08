name: parts
config:
  topology.workers: many
spouts:
  - id: lines
    className: org.apache.storm.flux.wrappers.spouts.FluxShellSpout
    constructorArgs: [[python3, ${script}, "é ${ENV-GALE_NO_SUCH_VARIABLE}"], [line]]
    paralelism: 2
bolts:
  - id: split
    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
    constructorArgs: [python3 split.py]
    configMethods:
      - { name: setNamedStreams, args: [a, [b]] }
      - { name: setDefaultStream, args: [a, b] }
  - { id: idle, className: org.apache.storm.flux.wrappers.bolts.LogInfoBolt }
  - { id: log, className: org.apache.storm.flux.wrappers.bolts.LogInfoBolt }
streams:
  - { from: line, to: split, grouping: { type: SHUFFLE } }
  - { from: split, to: log, grouping: { type: FIELD, streamId: words } }
  - { from: split, to: lines, grouping: { type: FIELDS } }
