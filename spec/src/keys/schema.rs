//! Generates `topology.schema.json` from the declared keys, and checks that the file is current.

use std::collections::BTreeSet;

use gale_operator::{Declaration, InputGrouping, Role, dead_letter};
use gale_tuple::Type;
use serde_json::{Map, Value, json};

use super::types::{
    Choice, Duration, DurationOr, Flag, Nested, Number, Size, Text, Texts, Tolerance,
};
use super::{ConfigKey, component};
use crate::yaml::plain_value;

/// The definitions `NAME_spout` and `NAME_bolt` there describe the `with` of the built-in `NAME`.
const BUILT_IN_OPTIONS: &str = include_str!("built_in_options.json");

const ROLES: [Role; 2] = [Role::Spout, Role::Bolt];

pub struct SectionDeclaration {
    pub name: &'static str,
    pub doc: &'static str,
    pub json_types: Value,
    pub keys: Vec<Property>,
}

#[derive(Clone)]
pub struct Property {
    name: &'static str,
    is_required: bool,
    schema: Value,
}

/// A type of value that the schema can describe.
pub trait HasSchema {
    fn schema(&self) -> Value;
}

impl HasSchema for Text {
    fn schema(&self) -> Value {
        match self {
            Self::AnyScalar => reference("text"),
            Self::String => json!({ "type": "string" }),
            Self::StringOrNull => json!({ "type": ["string", "null"] }),
            // The names depend on the component's role, so `add_built_ins` fills them in.
            Self::BuiltInName => {
                let file = json!({ "type": "string", "pattern": r"/|\.ya?ml$" });
                json!({ "anyOf": [{ "enum": [] }, file, reference("variable")] })
            }
        }
    }
}

impl HasSchema for Texts {
    fn schema(&self) -> Value {
        reference("texts")
    }
}

impl HasSchema for Nested {
    fn schema(&self) -> Value {
        or_variable(reference(self.0))
    }
}

impl HasSchema for Number {
    fn schema(&self) -> Value {
        or_variable(json!({ "type": "integer", "minimum": self.0.start() }))
    }
}

impl HasSchema for Tolerance {
    fn schema(&self) -> Value {
        or_variable(json!({ "type": "number", "minimum": 0 }))
    }
}

impl HasSchema for Size {
    fn schema(&self) -> Value {
        reference("size")
    }
}

impl HasSchema for Duration {
    fn schema(&self) -> Value {
        reference("duration")
    }
}

impl HasSchema for DurationOr {
    fn schema(&self) -> Value {
        json!({ "anyOf": [reference("duration"), { "enum": [0, "0"] }] })
    }
}

impl<T> HasSchema for Choice<T> {
    fn schema(&self) -> Value {
        or_variable(json!({ "enum": Vec::from_iter(self.0().iter().map(|(word, _)| *word)) }))
    }
}

impl HasSchema for Flag {
    fn schema(&self) -> Value {
        match self {
            Self::OrVariable => or_variable(json!({ "type": "boolean" })),
            Self::Literal => json!({ "type": "boolean" }),
        }
    }
}

pub fn property(key: ConfigKey<impl HasSchema>, doc: &str) -> Property {
    let mut schema = json!({ "description": doc.trim() });
    if let Some(text) = key.default {
        schema["default"] = match plain_value(text) {
            gale_tuple::Value::Int(number) => number.into(),
            gale_tuple::Value::Bool(flag) => flag.into(),
            _ => text.into(),
        };
    }
    match key.value_type.schema() {
        // Draft 7 ignores whatever stands beside a `$ref`.
        value if value.get("$ref").is_some() => schema["allOf"] = json!([value]),
        value => merge(&mut schema, value),
    }
    Property { name: key.name, is_required: key.is_required, schema }
}

fn generate() -> Value {
    let mut sections = super::declarations();
    let shared = sections.extract_if(.., |it| it.name == "component").next().unwrap().keys;
    let mut definitions = value_definitions();
    for mut section in sections {
        let role = ROLES.into_iter().find(|role| role.to_string() == section.name);
        if role.is_some() {
            section.keys.splice(..0, shared.clone());
        }
        definitions[section.name] = section_schema(&section);
        if let Some(role) = role {
            add_built_ins(&mut definitions[section.name], role);
        }
    }
    merge(&mut definitions, built_in_options().into());

    let mut root =
        json!({ "$schema": "http://json-schema.org/draft-07/schema#", "title": "Gale topology" });
    merge(&mut root, definitions.as_object_mut().unwrap().shift_remove("topology").unwrap());
    root["$comment"] = "Generated from spec/src/keys. Edit it there.".into();
    root["definitions"] = definitions;
    root
}

fn section_schema(section: &SectionDeclaration) -> Value {
    let mut schema = json!({ "description": section.doc.trim(), "type": section.json_types });
    let required =
        Vec::from_iter(section.keys.iter().filter(|it| it.is_required).map(|it| it.name));
    if !required.is_empty() {
        schema["required"] = required.into();
    }
    schema["additionalProperties"] = false.into();
    schema["patternProperties"] = json!({ "^x-": {} });
    for key in &section.keys {
        // A key that is declared twice may take either form.
        let slot = &mut schema["properties"][key.name];
        *slot = match slot.take() {
            Value::Null => key.schema.clone(),
            earlier => json!({ "anyOf": [earlier, key.schema] }),
        };
    }
    schema
}

/// Adds the names that `use` takes, and the rules that tie `with` to the built-in that is used.
fn add_built_ins(schema: &mut Value, role: Role) {
    let (catalogue, options) = (gale_catalogue::built_ins(), built_in_options());
    let suffix = format!("_{role}");
    let with_options = Vec::from_iter(options.keys().filter_map(|it| it.strip_suffix(&suffix)));
    // The catalogue lacks Kafka without its Cargo feature, and the schema must not vary with that.
    let names = BTreeSet::from_iter(catalogue.names(role).into_iter().chain(with_options.clone()));
    let (use_key, with_key) = (component::USE.name, component::WITH.name);
    schema["properties"][use_key]["anyOf"][0]["enum"] = json!(names);

    let sources = [component::CODE.name, use_key, component::SHELL.name, component::JAVA.name];
    let one_source = json!({ "oneOf": sources.map(|key| json!({ "required": [key] })) });
    let rules = with_options.iter().map(|name| {
        json!({
            "if": { "required": [use_key], "properties": { use_key: { "const": name } } },
            "then": { "properties": { with_key: reference(&format!("{name}{suffix}")) } },
        })
    });
    schema["allOf"] = [one_source].into_iter().chain(rules).collect();
}

/// The definitions of values that are not maps with fixed keys.
fn value_definitions() -> Value {
    let map_of =
        |types: Value, value: Value| json!({ "type": types, "additionalProperties": value });
    let components = |role| json!({ "type": "object", "minProperties": 1, "additionalProperties": reference(role) });
    let one_or_list =
        |item| json!({ "anyOf": [{ "type": "array", "items": reference(item) }, reference(item)] });
    let field_type = or_variable(json!({ "enum": Type::ALL.map(Type::name) }));
    json!({
        "variable": {
            "description": "A variable, or nothing.",
            "type": ["string", "null"],
            "pattern": r"\$\{",
        },
        "text": { "type": ["string", "number", "boolean"] },
        "texts": { "type": ["array", "string", "null"], "items": reference("text") },
        "size": {
            "type": ["string", "null"],
            "pattern": r"^[0-9][0-9_.]* *[a-zA-Z]+$|\$\{",
            "examples": ["256MiB", "1GB"],
        },
        "duration": {
            "type": ["string", "null"],
            "pattern": r"[a-zA-Zµ]|\$\{|:",
            "examples": ["250ms", "30s", "5m"],
        },
        "variables": { "type": ["object", "null"] },
        "spouts": components("spout"),
        "bolts": components("bolt"),
        "options": { "type": ["object", "null"] },
        "field": { "anyOf": [reference("text"), map_of(json!("object"), field_type)] },
        "emits": {
            "description": "A stream's fields: [word, count], or with types, { at: time, value: float }.",
            "anyOf": [{ "type": ["array", "null"], "items": reference("field") }, reference("field")],
        },
        "streams": map_of(json!("object"), reference("emits")),
        "keys": { "anyOf": [reference("texts"), map_of(json!("object"), reference("texts"))] },
        "labels": map_of(json!("object"), reference("text")),
        "inputs": one_or_list("input"),
        "tests": map_of(json!(["object", "null"]), reference("test")),
        "steps": one_or_list("test_step"),
        "feeds": one_or_list("feed"),
        "expectations": one_or_list("expect"),
        "tuples": { "type": ["array", "null"] },
        "args": { "type": ["array", "null"] },
    })
}

fn built_in_options() -> Map<String, Value> {
    serde_json::from_str(BUILT_IN_OPTIONS).unwrap()
}

fn reference(definition: &str) -> Value {
    json!({ "$ref": format!("#/definitions/{definition}") })
}

/// Editors see a file before its variables are substituted, so `${name}` may stand for a value.
fn or_variable(schema: Value) -> Value {
    json!({ "anyOf": [schema, reference("variable")] })
}

fn merge(object: &mut Value, more: Value) {
    for (name, value) in more.as_object().unwrap() {
        assert!(object.get(name).is_none(), "`{name}` is defined twice");
        object[name] = value.clone();
    }
}

#[test]
fn the_schema_file_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/topology.schema.json");
    let generated = format!("{:#}\n", generate());
    if std::env::var_os("UPDATE_GENERATED").is_some_and(|it| it == "1") {
        std::fs::write(path, &generated).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap() == generated;
    assert!(is_current, "{path} is stale; run this test with UPDATE_GENERATED=1");
}

#[test]
fn every_reference_in_the_schema_has_a_definition() {
    let schema = generate();
    for rest in schema.to_string().split("#/definitions/").skip(1) {
        let name = rest.split('"').next().unwrap();
        assert!(schema["definitions"].get(name).is_some(), "`{name}` is not defined");
    }
}

/// A built-in that is given an unknown option answers with the list of those that it reads.
#[test]
fn the_schema_has_the_options_that_each_built_in_reads() {
    let (catalogue, described) = (gale_catalogue::built_ins(), built_in_options());
    let unknown = "z".repeat(30);
    let options = gale_tuple::Value::map([(unknown.as_str(), true.into())]);
    // Some bolts read their options only once they have inputs, and a join needs two.
    let inputs = [dead_letter::input(), dead_letter::input()];
    let groupings = [(); 2].map(|()| InputGrouping {
        grouping: "fields",
        by: vec![0],
        has_event_time: true,
        kind: Default::default(),
    });
    let declaration = Declaration {
        options: &options,
        tasks: 1,
        emits: None,
        streams: &[],
        inputs: &inputs,
        groupings: &groupings,
        has_tick: false,
    };
    for role in ROLES {
        for name in catalogue.names(role) {
            let problems = catalogue.built_in(role, name).unwrap().describe(&declaration).problems;
            let answer = problems.iter().find(|it| it.message.contains(&unknown));
            let answer = answer.unwrap_or_else(|| panic!("the {role} `{name}` takes any option"));
            let read = BTreeSet::from_iter(answer.help.split('`').skip(1).step_by(2));
            let schema = described.get(&format!("{name}_{role}"));
            let keys = schema.into_iter().flat_map(|it| it["properties"].as_object().unwrap());
            let keys = BTreeSet::from_iter(keys.map(|(key, _)| key.as_str()));
            assert_eq!(keys, read, "built_in_options.json is wrong about the {role} `{name}`");
        }
    }
}
