# An endless spout at full speed, and a bolt that does not keep up.
name: overload
variables: { bolt: Slow, guarantee: at-least-once, timeout: 30s }
guarantee: ${guarantee}
message_timeout: ${timeout}
max_retries: 1000000
retry_backoff: { max: 10ms }
spouts:
  numbers: { use: rate }
bolts:
  behind: { code: "bolts.rs:${bolt}", inputs: [numbers] }
