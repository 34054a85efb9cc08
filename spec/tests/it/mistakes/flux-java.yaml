name: java
config:
  topology.multilang.serializer: com.example.MessagePackSerializer
components:
  - id: settings
    className: org.apache.storm.kafka.spout.KafkaSpoutConfig
spouts:
  - id: events
    className: org.apache.storm.kafka.spout.KafkaSpout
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
