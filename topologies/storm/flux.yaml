# Word count as a Storm Flux file, with components that use pystorm. It runs as it is:
#
#   pip install pystorm
#   gale run topologies/storm/flux.yaml --set input=README.md
name: "storm-word-count"

config:
  topology.workers: 1
  topology.message.timeout.secs: 60

spouts:
  - id: "lines"
    className: "org.apache.storm.flux.wrappers.spouts.FluxShellSpout"
    constructorArgs:
      - ["python3", "lines.py"]
      - ["line"]
    configMethods:
      - name: "addComponentConfig"
        args: ["lines.path", "${input}"]

bolts:
  - id: "split"
    className: "org.apache.storm.flux.wrappers.bolts.FluxShellBolt"
    constructorArgs:
      - ["python3", "split.py"]
      - ["word"]
    parallelism: 2

  - id: "count"
    className: "org.apache.storm.testing.TestWordCounter"
    parallelism: 2

  - id: "log"
    className: "org.apache.storm.flux.wrappers.bolts.LogInfoBolt"

streams:
  - from: "lines"
    to: "split"
    grouping:
      type: SHUFFLE

  - from: "split"
    to: "count"
    grouping:
      type: FIELDS
      args: ["word"]

  - from: "count"
    to: "log"
    grouping:
      type: GLOBAL
