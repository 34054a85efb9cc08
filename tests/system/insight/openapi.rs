//! Checks answers against the OpenAPI file, and notes which operations have been seen.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use gale_testbed::http;
use serde_json::Value;

pub const JSON: &str = "Content-Type: application/json";

pub struct Api {
    pub address: SocketAddr,
    file: Value,
    pub unseen: BTreeSet<String>,
}

impl Api {
    pub fn at(address: SocketAddr) -> Self {
        let file = http(address, "GET /api/v1/openapi.json", &[], "").json();
        let paths = file["paths"].as_object().unwrap().iter();
        let all = paths.flat_map(|(path, methods)| {
            methods
                .as_object()
                .unwrap()
                .keys()
                .map(move |it| format!("{} {path}", it.to_uppercase()))
        });
        Self { address, unseen: all.collect(), file }
    }

    /// `values` stand for the parameters of the path, in order.
    #[track_caller]
    pub fn call(&mut self, operation: &str, values: &[&str], body: &str) -> Value {
        let (method, path) = operation.split_once(' ').unwrap();
        let (template, mut filled) = (path.split('?').next().unwrap(), path.to_owned());
        for value in values {
            filled.replace_range(filled.find('{').unwrap()..=filled.find('}').unwrap(), value);
        }
        let answer = http(self.address, &format!("{method} /api/v1{filled}"), &[JSON], body)
            .is(200, "")
            .json();
        let described = &self.file["paths"][template][method.to_lowercase()]["responses"]["200"];
        let schema = &described["content"]["application/json"]["schema"];
        assert_eq!(self.check(&answer, schema), Ok(()), "{operation}: {answer:#}");
        self.unseen.remove(&format!("{method} {template}"));
        answer
    }

    /// Stricter than JSON Schema, in that a field which is not described is a mistake.
    fn check(&self, value: &Value, schema: &Value) -> Result<(), String> {
        if let Some(path) = schema["$ref"].as_str() {
            return self.check(value, self.file.pointer(&path[1..]).unwrap());
        }
        // The choices of the file exclude each other, so exactly one must fit.
        if let Some(choices) = schema["anyOf"].as_array() {
            let errors =
                Vec::from_iter(choices.iter().filter_map(|it| self.check(value, it).err()));
            return (errors.len() + 1 == choices.len()).then_some(()).ok_or(errors.join(", and "));
        }
        let types =
            schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), |it| it);
        let is_listed = schema["enum"].as_array().is_none_or(|words| words.contains(value));
        if !is_listed
            || !types.iter().any(|name| is_of_type(value, name.as_str().unwrap_or("none")))
        {
            return Err(format!("{value} is not {schema:.200}"));
        }
        value
            .as_array()
            .into_iter()
            .flatten()
            .try_for_each(|it| self.check(it, &schema["items"]))?;
        let Some(fields) = value.as_object() else { return Ok(()) };
        let mut required = schema["required"].as_array().into_iter().flatten();
        if let Some(missing) = required.find(|name| !fields.contains_key(name.as_str().unwrap())) {
            return Err(format!("{missing} is missing"));
        }
        fields.iter().try_for_each(|(name, field)| {
            match schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]) {
                Value::Bool(true) => Ok(()),
                schema => self.check(field, schema).map_err(|error| format!("{name}: {error}")),
            }
        })
    }
}

fn is_of_type(value: &Value, name: &str) -> bool {
    match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(number) => name == "number" || (name == "integer" && !number.is_f64()),
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    }
}
