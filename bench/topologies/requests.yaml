# A request passes three bolts on its way to its reply.
name: requests
workers: 2
variables:
  listen: 8080

spouts:
  ask: { use: request, with: { listen: "${listen}" }, emits: { n: int } }

bolts:
  first: { code: "../race/gale/bolts.rs:Pass", parallelism: 2, inputs: [ask], emits: &fields [n, request] }
  second: { code: "../race/gale/bolts.rs:Pass", parallelism: 2, inputs: [first], emits: *fields }
  third: { code: "../race/gale/bolts.rs:Pass", parallelism: 2, inputs: [second], emits: *fields }
  answer: { use: reply, parallelism: 2, inputs: [third] }
