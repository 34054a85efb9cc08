//! Generates `nimbus/openapi.json` from the API's types, and checks that the file is up to date.
//!
//! The binary serves the file from git, so only tests compile this module and `schemars`. After a
//! change to the API, run `UPDATE_GENERATED=1 cargo test -p gale-nimbus --lib openapi`.

use axum::routing::MethodFilter;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::documents::{
    Changed, Cluster, DeadLetter, DeadLetterPage, Error, History, KeyState, Logs, Removed, Samples,
    TaskError, Traces,
};
use super::request::{
    Bounds, DEAD_LETTER_LIMIT, Kill, LOG_LIMIT, Letters, NewSizes, Nothing, RewindTo, RollbackTo,
    TAP_RATE, TRACE_RATE,
};
use super::routes;
use crate::json::{Task, Topology, Versions};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/openapi.json");

const INTRODUCTION: &str = "Any Nimbus of a cluster answers. A POST must have the content type \
    `application/json`. Later releases may add fields, and words to an `enum`.";
const TOKEN: &str = "Needed if Nimbus has a token. The read-only token serves for GET.";
const ERRORS: &str = "400 for a wrong request, 401 for a missing or wrong token, 403 for a change \
    with the read-only token or a request from another site, 404 for an unknown name, 409 if the \
    request does not fit the topology's state, and 503 if it should be made again.";

const CURSOR: &str = "The `cursor` of the last answer.";
const FILTER: &str = "Only what contains this text, in upper or lower case.";

fn operations() -> Vec<Operation> {
    vec![
        operation::<Map<String, Value>>("get", routes::OPENAPI_PATH, "getOpenApi")
            .summary("This file"),
        operation::<Cluster>("get", "/cluster", "getCluster")
            .summary("The leader and the supervisors"),
        operation::<Cluster>("delete", "/supervisors/{name}", "forgetSupervisor")
            .summary("Stop listing a machine that is gone for good"),
        operation::<Cluster>("post", "/supervisors/{name}/drain", "drain")
            .summary("Begin to move every worker off a machine")
            .body::<Nothing>(),
        operation::<Cluster>("post", "/supervisors/{name}/undrain", "undrain")
            .summary("Let a drained machine take workers again")
            .body::<Nothing>(),
        operation::<Vec<Topology>>("get", "/topologies", "listTopologies")
            .summary("Every topology, without its components"),
        operation::<Topology>("get", "/topologies/{name}", "getTopology").summary("One topology"),
        operation::<Removed>("delete", "/topologies/{name}", "remove").summary(
            "Delete a topology that has ended, with its positions, state and dead letters",
        ),
        operation::<Vec<Task>>("get", "/topologies/{name}/tasks", "getTasks")
            .summary("Each running task, with its counts since it opened")
            .text("component", "Only the tasks of this component."),
        operation::<History>("get", "/topologies/{name}/history", "getHistory")
            .summary("The last 15 minutes, oldest first")
            .text("after", CURSOR),
        operation::<Vec<TaskError>>("get", "/topologies/{name}/errors", "getErrors")
            .summary("The topology's errors, grouped by type and place, newest first"),
        operation::<Logs>("get", "/topologies/{name}/logs", "getLogs")
            .summary("The log of all the topology's workers, oldest first")
            .text("after", CURSOR)
            .text("filter", FILTER)
            .number(LOG_LIMIT, "At most this many of the last lines."),
        operation::<Vec<DeadLetter>>("get", "/topologies/{name}/dead-letters", "getDeadLetters")
            .summary("The latest letters in the dead-letter queue, newest first")
            .number(DEAD_LETTER_LIMIT, "At most this many letters."),
        operation::<DeadLetterPage>(
            "get",
            "/topologies/{name}/dead-letters/search",
            "searchDeadLetters",
        )
        .summary(
            "One page of the dead-letter queue, newest first. After 2 s the search answers \
                 with what it has found",
        )
        .text("filter", FILTER)
        .text("after", "The `next` of the last answer.")
        .number(DEAD_LETTER_LIMIT, "At most this many letters."),
        operation::<DeadLetter>("get", "/topologies/{name}/dead-letters/{id}", "getDeadLetter")
            .summary("One letter of the dead-letter queue, with nothing cut"),
        operation::<Samples>("get", "/topologies/{name}/tap/{component}", "tap")
            .summary(
                "A sample of what a component emits. Sampling begins with the first call, and \
                 ends 5 s after the last",
            )
            .text("after", CURSOR)
            .number(TAP_RATE, "Tuples a second, at most."),
        operation::<Traces>("get", "/topologies/{name}/traces", "trace")
            .summary(
                "Sampled tuples through their whole trees. Tracing begins with the first call, \
                 and ends 5 s after the last",
            )
            .text("after", CURSOR)
            .number(TRACE_RATE, "Trees a second from each spout, at most."),
        operation::<Versions>("get", "/topologies/{name}/versions", "getVersions")
            .summary("The topology's versions, and the checkpoints that it can be rewound to"),
        operation::<KeyState>("get", "/topologies/{name}/state/{bolt}", "getGlobalState")
            .summary("The state of a bolt whose key has no fields, at the last checkpoint"),
        operation::<KeyState>("get", "/topologies/{name}/state/{bolt}/{key}", "getState").summary(
            "One key's state at the last checkpoint, or 404 if it has none. A key with several \
                 fields has a slash between their values",
        ),
        operation::<Changed>("post", "/topologies/{name}/rewind", "rewind")
            .summary(
                "Go on from a kept checkpoint, with the present code. The answer comes once the \
                 topology runs from there, or is a preview for a dry run",
            )
            .body::<RewindTo>(),
        operation::<Changed>("post", "/topologies/{name}/rollback", "rollback")
            .summary(
                "Return to an earlier version, with the present state. The answer comes once that \
                 version runs, or is a preview for a dry run",
            )
            .body::<RollbackTo>(),
        operation::<Topology>("post", "/topologies/{name}/activate", "activate")
            .summary("Let the topology's spouts emit again")
            .body::<Nothing>(),
        operation::<Topology>("post", "/topologies/{name}/deactivate", "deactivate")
            .summary("Pause the topology's spouts")
            .body::<Nothing>(),
        operation::<Topology>("post", "/topologies/{name}/kill", "kill")
            .summary("Begin to drain and stop the topology")
            .body::<Kill>(),
        operation::<Changed>("post", "/topologies/{name}/rebalance", "rebalance")
            .summary(
                "Change the topology's workers and tasks. The answer comes once the new plan \
                 runs, or is a preview for a dry run",
            )
            .body::<NewSizes>(),
        operation::<Topology>("post", "/topologies/{name}/dead-letters/replay", "replay")
            .summary(
                "Feed the dead-letter queue back to its bolts. The answer comes once the replay \
                 has begun",
            )
            .body::<Letters>(),
    ]
}

struct Operation {
    method: &'static str,
    path: &'static str,
    id: &'static str,
    summary: &'static str,
    parameters: Vec<Value>,
    body: Option<Schema>,
    reply: fn(&mut SchemaGenerator) -> Schema,
}

fn operation<Reply: JsonSchema>(
    method: &'static str,
    path: &'static str,
    id: &'static str,
) -> Operation {
    let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let parameter = |name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } });
    let (parameters, reply) =
        (names.map(parameter).collect(), SchemaGenerator::subschema_for::<Reply>);
    Operation { method, path, id, summary: "", parameters, body: None, reply }
}

impl Operation {
    fn summary(self, summary: &'static str) -> Self {
        Self { summary, ..self }
    }

    fn body<Body: JsonSchema>(self) -> Self {
        let settings = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true);
        Self { body: Some(settings.into_generator().subschema_for::<Body>()), ..self }
    }

    fn text(self, name: &str, description: &str) -> Self {
        self.query(name, description, json!({ "type": "string" }))
    }

    fn number(self, Bounds { name, default, range }: Bounds, description: &str) -> Self {
        let (min, max) = range.into_inner();
        let schema =
            json!({ "type": "integer", "default": default, "minimum": min, "maximum": max });
        self.query(name, description, schema)
    }

    fn query(mut self, name: &str, description: &str, schema: Value) -> Self {
        let parameter =
            json!({ "name": name, "in": "query", "description": description, "schema": schema });
        self.parameters.push(parameter);
        self
    }

    fn describe(&self, replies: &mut SchemaGenerator) -> Value {
        let mut described = json!({ "operationId": self.id, "summary": self.summary });
        if !self.parameters.is_empty() {
            described["parameters"] = self.parameters.clone().into();
        }
        if let Some(body) = &self.body {
            described["requestBody"] = json!({ "required": true, "content": content(body) });
        }
        described["responses"] = json!({
            "200": { "description": "Done.", "content": content(&(self.reply)(replies)) },
            "default": { "$ref": "#/components/responses/Error" },
        });
        described
    }
}

fn content(schema: &Schema) -> Value {
    json!({ "application/json": { "schema": schema } })
}

fn document() -> Value {
    // With `for_serialize`, a field that may be null is still required.
    let settings = SchemaSettings::draft2020_12().for_serialize();
    let mut replies =
        settings.with(|it| it.definitions_path = "/components/schemas".into()).into_generator();
    let mut paths = json!({});
    for operation in operations() {
        paths[operation.path][operation.method] = operation.describe(&mut replies);
    }
    let error =
        json!({ "description": ERRORS, "content": content(&replies.subschema_for::<Error>()) });
    let mut document = json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Gale",
            "version": "1",
            "description": INTRODUCTION,
            "license": { "name": "Apache-2.0", "identifier": "Apache-2.0" },
        },
        "servers": [{ "url": "/api/v1" }],
        "security": [{ "token": [] }, {}],
        "paths": paths,
        "components": {
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer", "description": TOKEN } },
            "responses": { "Error": error },
            "schemas": replies.take_definitions(true),
        },
    });
    join_lines(&mut document);
    document
}

/// Takes the line breaks of doc comments out of the descriptions.
fn join_lines(value: &mut Value) {
    match value {
        Value::String(text) => *text = text.replace('\n', " "),
        Value::Array(items) => items.iter_mut().for_each(join_lines),
        Value::Object(fields) => fields.values_mut().for_each(join_lines),
        _ => {}
    }
}

#[test]
fn the_file_is_what_the_code_generates() {
    let generated = format!("{:#}\n", document());
    if std::env::var_os("UPDATE_GENERATED").is_some_and(|value| value == "1") {
        std::fs::write(FILE, &generated).unwrap();
    }
    let is_current = std::fs::read_to_string(FILE).unwrap() == generated;
    assert!(is_current, "{FILE} is stale; run this test with UPDATE_GENERATED=1");
}

#[test]
fn the_file_describes_exactly_the_routes_that_are_served() {
    let filter = |method: &str| {
        let method: axum::http::Method = method.to_uppercase().parse().unwrap();
        MethodFilter::try_from(method).unwrap()
    };
    let described =
        Vec::from_iter(operations().iter().map(|it| (it.path.to_owned(), filter(it.method))));
    let mut served = vec![(routes::OPENAPI_PATH.into(), MethodFilter::GET)];
    served.extend(routes::all().iter().map(|route| (route.path.replace("{*", "{"), route.method)));
    assert_eq!(described, served);
}
