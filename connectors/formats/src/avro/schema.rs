//! Parses an Avro schema into a list of nodes that refer to each other by index.

use std::collections::{HashMap, HashSet};

use gale_tuple::{Field, MAX_DEPTH, Type, write};
use serde_json::{Value as Json, json};

use crate::json_read;
use crate::schema::Member;

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Null,
    Bool,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Fixed(usize),
    Enum(Vec<String>),
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(Vec<Member>),
    /// A long that counts units of this many nanoseconds. A local time names no zone.
    Time {
        nanos: i64,
        is_local: bool,
    },
    /// Bytes, or a fixed of this size.
    Decimal {
        precision: u32,
        scale: u32,
        size: Option<usize>,
    },
}

const DAY_NANOS: i64 = 86_400_000_000_000;

#[derive(Debug, Default)]
pub struct AvroSchema {
    pub nodes: Vec<Node>,
    pub root: usize,
    names: HashMap<String, usize>,
    /// A mistake that Avro's own tools accept until it matters, so that writers' schemas may have it.
    pub flaw: Option<String>,
}

impl AvroSchema {
    /// The last of the texts is the schema, and may name the types of the others.
    pub fn parse<'a>(texts: impl Iterator<Item = &'a str>) -> Result<Self, String> {
        let mut schema = Self::default();
        for text in texts {
            let json = serde_json::from_str(text)
                .map_err(|error| format!("it is not the JSON of an Avro schema: {error}"))?;
            schema.root = schema.add(&json, "")?;
        }
        Ok(schema)
    }

    /// The type that a node's values have in a tuple.
    pub fn holds(&self, node: usize) -> Type {
        match &self.nodes[self.without_null(node)] {
            Node::Null | Node::Union(_) => Type::Any,
            Node::Bool => Type::Bool,
            Node::Int | Node::Long => Type::Int,
            Node::Float | Node::Double => Type::Float,
            Node::Bytes | Node::Fixed(_) => Type::Bytes,
            Node::String | Node::Enum(_) => Type::String,
            Node::Array(_) => Type::List,
            Node::Map(_) | Node::Record(_) => Type::Map,
            Node::Time { .. } => Type::Time,
            Node::Decimal { .. } => Type::Decimal,
        }
    }

    pub fn members(&self, node: usize) -> Option<&[Member]> {
        if let Node::Record(members) = &self.nodes[node] { Some(members) } else { None }
    }

    /// The one branch of a union that is not null, or else the node itself.
    pub fn without_null(&self, node: usize) -> usize {
        let Node::Union(branches) = &self.nodes[node] else { return node };
        let others = Vec::from_iter(branches.iter().filter(|it| self.nodes[**it] != Node::Null));
        if let [only] = others[..] { *only } else { node }
    }

    fn push(&mut self, node: Node) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn add(&mut self, json: &Json, namespace: &str) -> Result<usize, String> {
        let kind = match json {
            Json::Array(branches) if branches.iter().any(Json::is_array) => {
                return Err("a union has another union in it".into());
            }
            Json::Array(branches) => {
                let branches = branches.iter().map(|it| self.add(it, namespace));
                let branches = branches.collect::<Result<_, _>>()?;
                return Ok(self.push(Node::Union(branches)));
            }
            Json::String(name) => name,
            _ => match &json["type"] {
                Json::String(name) => name,
                Json::Null => return Err(format!("{:.80} has no `type`", json.to_string())),
                inner => return self.add(inner, namespace),
            },
        };
        let time = |nanos, is_local| Node::Time { nanos, is_local };
        let node = match (&**kind, json["logicalType"].as_str().unwrap_or_default()) {
            ("int", "date") => time(DAY_NANOS, true),
            ("long", "timestamp-millis") => time(1_000_000, false),
            ("long", "timestamp-micros") => time(1000, false),
            ("long", "timestamp-nanos") => time(1, false),
            ("long", "local-timestamp-millis") => time(1_000_000, true),
            ("long", "local-timestamp-micros") => time(1000, true),
            ("long", "local-timestamp-nanos") => time(1, true),
            ("null", _) => Node::Null,
            ("boolean", _) => Node::Bool,
            ("int", _) => Node::Int,
            ("long", _) => Node::Long,
            ("float", _) => Node::Float,
            ("double", _) => Node::Double,
            ("string", _) => Node::String,
            ("bytes", _) => decimal(json, None).unwrap_or(Node::Bytes),
            ("array", _) => Node::Array(self.add(need(json, "items")?, namespace)?),
            ("map", _) => Node::Map(self.add(need(json, "values")?, namespace)?),
            ("record" | "error" | "enum" | "fixed", _) => {
                return self.add_named(kind, json, namespace);
            }
            (name, _) => {
                let known = self.names.get(&format!("{namespace}.{name}")).or(self.names.get(name));
                return known
                    .copied()
                    .ok_or_else(|| format!("it has the unknown type `{name:.100}`"));
            }
        };
        Ok(self.push(node))
    }

    fn add_named(&mut self, kind: &str, json: &Json, outer: &str) -> Result<usize, String> {
        let name = need(json, "name")?.as_str().ok_or("a `name` is not text")?;
        let own = (json["namespace"].as_str().unwrap_or(outer), name);
        let (namespace, name) = name.rsplit_once('.').unwrap_or(own);
        // The name is known before the fields are read, so that a record can hold itself.
        let index = self.push(Node::Record(Vec::new()));
        self.names.insert(format!("{namespace}.{name}").trim_start_matches('.').into(), index);
        let list =
            |key| need(json, key)?.as_array().ok_or(format!("`{key}` of `{name}` is not a list"));
        self.nodes[index] = match kind {
            "fixed" => {
                let size = json["size"].as_u64().ok_or(format!("`{name}` has no `size`"))? as usize;
                decimal(json, Some(size)).unwrap_or(Node::Fixed(size))
            }
            "enum" => Node::Enum(texts(list("symbols")?)),
            _ => {
                let members = list("fields")?.iter().map(|field| self.member(field, namespace));
                let (members, mut seen) = (members.collect::<Result<Vec<_>, _>>()?, HashSet::new());
                if let Some(Member { name, .. }) = members.iter().find(|it| !seen.insert(&it.name))
                {
                    return Err(format!("it has two fields named `{name:.100}`"));
                }
                Node::Record(members)
            }
        };
        Ok(index)
    }

    fn member(&mut self, field: &Json, namespace: &str) -> Result<Member, String> {
        let name = need(field, "name")?.as_str().ok_or("a `name` is not text")?;
        let node = need(field, "type").and_then(|it| self.add(it, namespace));
        let node = node.map_err(|error| format!("field `{name:.100}`: {error}"))?;

        let default = field.get("default").and_then(|json| {
            let mut value = Vec::new();
            self.write_default(node, json, &mut value).map(|()| value)
        });
        if default.is_none() && field.get("default").is_some() {
            self.flaw.get_or_insert(format!("the default of `{name:.100}` does not fit its type"));
        }
        let aliases = field["aliases"].as_array().map_or(Vec::new(), |it| texts(it));
        Ok(Member { name: name.into(), node, aliases, default })
    }

    /// Appends a default as a tuple would hold it.
    fn write_default(&self, node: usize, json: &Json, out: &mut Vec<u8>) -> Option<()> {
        // Each character of a default for bytes stands for one byte.
        let bytes =
            || json.as_str()?.chars().map(|it| u8::try_from(it).ok()).collect::<Option<Vec<_>>>();
        match &self.nodes[node] {
            Node::Union(branches) => {
                let start = out.len();
                let mut fits =
                    |it: &usize| (out.truncate(start), self.write_default(*it, json, out)).1;
                branches.iter().find_map(&mut fits)?
            }
            Node::Null => json.is_null().then(|| write::null(out))?,
            Node::Bytes | Node::Fixed(_) => write::bytes(out, &bytes()?),
            Node::Decimal { scale, .. } => {
                write::decimal(out, &super::read::decimal(&bytes()?, *scale).ok()?)
            }
            Node::Time { nanos, .. } => {
                write::time(out, gale_tuple::Time(super::read::micros(json.as_i64()?, *nanos)?))
            }
            _ if json.is_null() => return None,
            _ => json_read::value(&json.to_string(), self.holds(node), MAX_DEPTH / 2, out).ok()?,
        }
        Some(())
    }
}

fn need<'a>(json: &'a Json, key: &str) -> Result<&'a Json, String> {
    json.get(key).ok_or_else(|| format!("{:.80} has no `{key}`", json.to_string()))
}

fn texts(list: &[Json]) -> Vec<String> {
    list.iter().map(|it| it.as_str().unwrap_or_default().into()).collect()
}

fn decimal(json: &Json, size: Option<usize>) -> Option<Node> {
    let number = |key| u32::try_from(json[key].as_u64()?).ok().filter(|it| *it <= 1000);
    let (precision, scale) = (number("precision")?, number("scale").unwrap_or(0));
    (json["logicalType"] == "decimal").then_some(Node::Decimal { precision, scale, size })
}

/// The schema of a record with these fields, any of which may be null. An error names a field that
/// has no type in Avro.
pub fn of_fields(name: &str, fields: &[Field]) -> Result<String, String> {
    let member = |field: &Field| {
        let is_name = !field.name.starts_with(|it: char| it.is_ascii_digit())
            && field.name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        if !is_name {
            return Err(format!("`{}` cannot name a field in Avro", field.name));
        }
        Ok(json!({ "name": field.name, "type": ["null", of_type(field)?], "default": null }))
    };
    let members = fields.iter().map(member).collect::<Result<Vec<_>, _>>()?;
    Ok(json!({ "type": "record", "name": name, "namespace": "gale", "fields": members })
        .to_string())
}

pub fn of_type(Field { name, holds }: &Field) -> Result<Json, String> {
    Ok(match holds {
        Type::Bool => json!("boolean"),
        Type::Int => json!("long"),
        Type::Float => json!("double"),
        Type::String => json!("string"),
        Type::Bytes => json!("bytes"),
        Type::Time => json!({ "type": "long", "logicalType": "timestamp-micros" }),
        Type::Decimal => {
            json!({ "type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 9 })
        }
        _ => {
            return Err(format!(
                "`{name}` is of the type `{holds}`, which says too little for Avro"
            ));
        }
    })
}
