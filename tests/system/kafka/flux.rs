use gale_testbed::{Kafka, Process};

use crate::scratch::Scratch;

const FLUX: &str = r#"
name: orders
config: { api.token: "Bearer ${ENV-SHOP_TOKEN}" }
components:
  - { id: retries, className: org.apache.storm.kafka.spout.KafkaSpoutRetryExponentialBackoff }
  - id: builder
    className: org.apache.storm.kafka.spout.KafkaSpoutConfig$Builder
    constructorArgs: ["${brokers}", [orders]]
    properties:
      - { name: firstPollOffsetStrategy, value: EARLIEST }
      - { name: retry, ref: retries }
    configMethods:
      - { name: setProp, args: [group.id, shop] }
      - name: setProp
        args:
          - key.deserializer: org.apache.kafka.common.serialization.ByteArrayDeserializer
            max.poll.records: 10
            security.protocol: SASL_SSL
            ssl.truststore.location: ca.pem
            sasl.mechanism: PLAIN
            sasl.jaas.config: PlainLoginModule required username="gale" password="canary-password";
  - { id: config, className: org.apache.storm.kafka.spout.KafkaSpoutConfig, constructorArgs: [{ ref: builder }] }
spouts:
  - { id: orders, className: org.apache.storm.kafka.spout.KafkaSpout, constructorArgs: [{ ref: config }] }
bolts:
  - { id: log, className: org.apache.storm.flux.wrappers.bolts.LogInfoBolt }
streams:
  - { from: orders, to: log, grouping: { type: FIELDS, args: [partition] } }
"#;

const SPOUT: &str = r#"
  orders:
    use: kafka
    with:
      brokers: "host:1"
      topic: [orders]
      group: shop
      start: earliest
      format: lines
      pick: { topic: "$topic", partition: "$partition", offset: "$offset", key: "$key" }
      properties:
        security.protocol: SASL_SSL
        ssl.ca.location: ca.pem
        sasl.mechanism: PLAIN
        sasl.username: gale
        sasl.password: "${env:KAFKA_PASSWORD}"
    emits: { topic: string, partition: int, offset: int, key: bytes, value: string }
"#;

#[test]
fn storms_kafka_spout_is_converted_and_runs() {
    let (kafka, scratch) = (Kafka::start(), Scratch::with_topology(FLUX));
    let converted = scratch.gale(&["convert", "--set=brokers=host:1"]).ok();
    assert!(converted.stdout.contains(SPOUT), "{}", converted.stdout);
    converted
        .said("`max.poll.records` means nothing")
        .said("`retry` means nothing")
        .said("`KAFKA_PASSWORD`");

    kafka.produce("orders", &["-p2", "-K|"], "k|one\n");
    std::fs::copy(kafka.path("ca.pem"), scratch.path("ca.pem")).unwrap();
    let mut command =
        scratch.command(&["run", &format!("--set=brokers={}", kafka.secure_address())]);
    let mut gale = Process::start(command.env("KAFKA_PASSWORD", Kafka::PASSWORD));
    gale.wait_to_say(r#"{"topic":"orders","partition":2,"offset":0,"key":"aw==","value":"one"}"#);
}

#[test]
fn no_secret_of_a_flux_file_is_printed_or_put_in_the_topology() {
    let convert = |from: &str, to: &str| {
        let scratch = Scratch::with_topology(&FLUX.replace(from, to));
        let ended = Process::start(
            scratch.command(&["convert", "--set=brokers=host:1"]).env("SHOP_TOKEN", "canary"),
        )
        .wait();
        assert!(
            !ended.stdout.contains("canary") && !ended.stderr.contains("canary"),
            "{}{}",
            ended.stdout,
            ended.stderr
        );
        ended
    };
    let shell = |argument: &str| format!("FluxShellBolt, constructorArgs: [[cat, \"{argument}\"]]");
    assert!(
        convert("LogInfoBolt", &shell("-")).ok().stdout.contains("\"Bearer ${env:SHOP_TOKEN}\"")
    );
    convert("LogInfoBolt", &shell("${ENV-SHOP_TOKEN}"))
        .with_code(2)
        .said("the secret `SHOP_TOKEN` would be stored");
    assert!(
        convert("canary-password", "${ENV-MY_PASSWORD}")
            .ok()
            .stdout
            .contains("\"${env:MY_PASSWORD}\"")
    );
    let reset =
        |strategy| convert("max.poll.records: 10", &format!("auto.offset.reset: {strategy}"));
    reset("latest").ok().said("from the oldest message that is left");
    reset("nome").with_code(2).said("`auto.offset.reset` cannot be `nome`");
    convert("username=", "user=").with_code(2).said("finds no user and password");
    convert("ca.pem", "trust.jks").with_code(2).said("cannot read Java's key stores");
    convert("name: retry,", "name: recordTranslator,").with_code(2).said("needs its jar");
}
