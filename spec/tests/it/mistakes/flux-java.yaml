name: java
config:
  topology.multilang.serializer: com.example.MessagePackSerializer
components:
  - id: settings
    className: com.example.QueueSettings
spouts:
  - id: events
    className: com.example.QueueSpout
    constructorArgs: [{ ref: settings }]
  - id: misplaced
    className: org.apache.storm.testing.TestWordCounter
bolts:
  - id: split
    className: org.apache.storm.flux.bolts.FluxShellBolt
  - id: log
    className: org.apache.storm.flux.wrappers.bolts.LogInfoBolt
    properties: [{ name: level, value: debug }]
streams:
  - from: events
    to: split
    grouping:
      type: CUSTOM
      customClass: { className: com.example.ByRegion }
  - { from: split, to: log, grouping: { type: SHUFFLE } }
