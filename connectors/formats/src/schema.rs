//! A schema of Avro, Protobuf or JSON: the option that gives it, and the fields that it has.

use std::sync::Arc;

use gale_operator::{Options, suggest};
use gale_tuple::{Field, Reader, Type, Value};
use serde_json::json;

use crate::avro::schema::{self as avro, AvroSchema};
use crate::binary::cause;
use crate::pick::Step;
#[cfg(feature = "protobuf")]
use crate::protobuf::schema::{self as protobuf, ProtobufSchema};
use crate::{Format, refuse_options};

/// The name of the one field of a schema that is no record.
pub const ONLY_FIELD: &str = "value";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SchemaFile {
    pub name: String,
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct Schema {
    /// The last is the schema itself. Each comes after the files that it refers to.
    pub files: Arc<[SchemaFile]>,
    pub(crate) layout: Layout,
}

#[derive(Clone, Debug)]
pub(crate) enum Layout {
    /// A JSON Schema is only handed to a registry.
    Json,
    Avro(Arc<AvroSchema>),
    #[cfg(feature = "protobuf")]
    Protobuf(Arc<ProtobufSchema>),
}

/// A field of an Avro record or of a Protobuf message.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub name: String,
    pub node: usize,
    pub aliases: Vec<String>,
    /// As a tuple would hold it.
    pub default: Option<Vec<u8>>,
}

impl SchemaFile {
    pub fn alone(text: String) -> Self {
        Self { name: "the schema".into(), text }
    }
}

impl Schema {
    /// Reads the options with these names, which give a schema and name a message in it. By now the
    /// path that the topology has there has been replaced by a map from files' names to their text.
    pub(crate) fn read(
        options: &mut Options<'_>,
        format: Format,
        [option, message]: [&'static str; 2],
    ) -> Option<Self> {
        let is_registered_json = format == Format::Json && options.has("registry");
        if !(is_registered_json || matches!(format, Format::Avro | Format::Protobuf)) {
            refuse_options(options, &[option, message], "`avro` and `protobuf`");
            return None;
        }
        if format != Format::Protobuf {
            refuse_options(options, &[message], "`protobuf`");
        }
        let name = options.text(message);
        let files = options.typed(
            option,
            "the path of a schema file, which is read when the topology is checked",
            |value| {
                let Value::Map(files) = value else { return None };
                let file = |(name, text): &(String, Value)| {
                    Some(SchemaFile { name: name.clone(), text: text.as_str()?.into() })
                };
                files.iter().map(file).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty())
            },
        )?;
        let refusal = format!("cannot use {}", files.last()?.name);
        let help = format!(
            "it must be a schema for `{}`; `{message}` picks one of Protobuf's messages",
            format.name()
        );
        let help = if format == Format::Protobuf { &help } else { help.split(';').next()? };
        let flawless = |schema: Self| match &schema.layout {
            Layout::Avro(layout) if let Some(flaw) = &layout.flaw => Err(flaw.clone()),
            _ => Ok(schema),
        };
        Self::parse(format, files, name)
            .and_then(flawless)
            .map_err(|why| options.refuse(option, format!("{refusal}: {why}"), help))
            .ok()
    }

    /// `message` names the message of a Protobuf schema.
    #[cfg_attr(not(feature = "protobuf"), expect(unused_variables))]
    pub fn parse(
        format: Format,
        files: Vec<SchemaFile>,
        message: Option<&str>,
    ) -> Result<Self, String> {
        let layout = match format {
            Format::Avro => {
                Layout::Avro(AvroSchema::parse(files.iter().map(|it| &*it.text))?.into())
            }
            #[cfg(feature = "protobuf")]
            Format::Protobuf => {
                let message = protobuf::message_named(&protobuf::compile(&files)?, message)?;
                Layout::Protobuf(ProtobufSchema::new(message)?.into())
            }
            #[cfg(not(feature = "protobuf"))]
            Format::Protobuf => {
                return Err("this Gale was built without the feature `protobuf`".into());
            }
            _ => {
                let mut parsed =
                    files.iter().map(|it| serde_json::from_str::<serde_json::Value>(&it.text));
                parsed.try_for_each(|it| {
                    it.map(drop).map_err(|error| format!("it is not JSON: {error}"))
                })?;
                Layout::Json
            }
        };
        Ok(Self { files: files.into(), layout })
    }

    /// The schema that a registry holds in these files. `indexes` lead to a message of Protobuf.
    #[cfg_attr(not(feature = "protobuf"), expect(unused_variables))]
    pub(crate) fn registered(
        format: Format,
        files: &[SchemaFile],
        indexes: &[usize],
    ) -> Result<Self, String> {
        #[cfg(feature = "protobuf")]
        if format == Format::Protobuf {
            let message = protobuf::message_at(&protobuf::compile(files)?, indexes)?;
            return Ok(Self {
                files: files.into(),
                layout: Layout::Protobuf(ProtobufSchema::new(message)?.into()),
            });
        }
        Self::parse(format, files.into(), None)
    }

    /// A schema for records with these fields, or for the value of the only field if `is_value`.
    pub(crate) fn of_fields(
        format: Format,
        name: &str,
        fields: &[Field],
        is_value: bool,
    ) -> Result<Self, String> {
        let json_type = |field: &Field| match field.holds {
            Type::Any => json!({}),
            Type::Bool => json!({ "type": ["boolean", "null"] }),
            Type::Int => json!({ "type": ["integer", "null"] }),
            Type::Float | Type::Decimal => json!({ "type": ["number", "null"] }),
            Type::List => json!({ "type": ["array", "null"] }),
            Type::Map => json!({ "type": ["object", "null"] }),
            _ => json!({ "type": ["string", "null"] }),
        };
        let text = match (format, fields) {
            (Format::Protobuf, _) => return Err("Protobuf needs a number for each field".into()),
            (Format::Avro, [field]) if is_value => avro::of_type(field)?.to_string(),
            (Format::Avro, _) => avro::of_fields(name, fields)?,
            (_, [field]) if is_value => json_type(field).to_string(),
            _ => {
                let all = serde_json::Map::from_iter(
                    fields.iter().map(|it| (it.name.clone(), json_type(it))),
                );
                // A registry lets a property be added later only if no other is allowed now.
                json!({ "title": name, "type": "object", "properties": all, "additionalProperties": false }).to_string()
            }
        };
        Self::parse(format, vec![SchemaFile::alone(text)], None)
    }

    /// What a registry calls this kind of schema.
    pub fn kind(&self) -> &'static str {
        match self.layout {
            Layout::Json => "JSON",
            Layout::Avro(_) => "AVRO",
            #[cfg(feature = "protobuf")]
            Layout::Protobuf(_) => "PROTOBUF",
        }
    }

    /// The bytes before each message, if the registry has this schema under this id.
    pub fn framing(&self, id: u32) -> Vec<u8> {
        let indexes = match &self.layout {
            #[cfg(feature = "protobuf")]
            Layout::Protobuf(schema) => match schema.indexes() {
                first if first == [0] => first,
                indexes => [vec![indexes.len() as i32], indexes].concat(),
            },
            _ => Vec::<i32>::new(),
        };
        let mut bytes = [&[0][..], &id.to_be_bytes()].concat();
        indexes.into_iter().for_each(|it| crate::binary::put_signed(it.into(), &mut bytes));
        bytes
    }

    /// The names of the files that this one imports.
    #[cfg_attr(not(feature = "protobuf"), expect(unused_variables))]
    pub fn imports(&self, file: &SchemaFile) -> Vec<String> {
        match &self.layout {
            #[cfg(feature = "protobuf")]
            Layout::Protobuf(schema) => {
                let file = schema.descriptor.parent_pool().get_file_by_name(&file.name);
                let all =
                    file.iter().flat_map(|it| it.dependencies()).map(|it| it.name().to_owned());
                all.filter(|name| self.files.iter().any(|it| it.name == *name)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The text of the schema itself.
    pub fn text(&self) -> &str {
        self.files.last().map_or("", |it| &it.text)
    }

    pub(crate) fn root(&self) -> usize {
        if let Layout::Avro(schema) = &self.layout { schema.root } else { 0 }
    }

    /// The members of a node that is always a record.
    pub(crate) fn members(&self, node: usize) -> Option<&[Member]> {
        match &self.layout {
            Layout::Json => None,
            Layout::Avro(schema) => schema.members(node),
            #[cfg(feature = "protobuf")]
            Layout::Protobuf(schema) => schema.record(node).map(|it| &*it.members),
        }
    }

    /// The node of a list's items.
    fn item(&self, node: usize) -> Option<usize> {
        match &self.layout {
            Layout::Avro(schema) if let avro::Node::Array(item) = schema.nodes[node] => Some(item),
            #[cfg(feature = "protobuf")]
            Layout::Protobuf(schema)
                if let protobuf::Node::List { item, .. } = schema.nodes[node] =>
            {
                Some(item)
            }
            _ => None,
        }
    }

    pub(crate) fn holds(&self, node: usize) -> Type {
        match &self.layout {
            Layout::Json => Type::Any,
            Layout::Avro(schema) => schema.holds(node),
            #[cfg(feature = "protobuf")]
            Layout::Protobuf(schema) => schema.holds(node),
        }
    }

    pub(crate) fn field_names(&self) -> Vec<String> {
        let names = |members: &[Member]| members.iter().map(|it| it.name.clone()).collect();
        self.members(self.root()).map_or(vec![ONLY_FIELD.into()], names)
    }

    /// The type of what this path picks, or else a message and its help.
    pub(crate) fn type_at(&self, steps: &[Step]) -> Result<Type, (String, String)> {
        let mut node = self.root();
        let is_only_field =
            self.members(node).is_none() && steps.first() == Some(&Step::Key(ONLY_FIELD.into()));
        for step in &steps[usize::from(is_only_field)..] {
            if let Layout::Avro(schema) = &self.layout {
                node = schema.without_null(node);
            }
            match (self.item(node), step) {
                (Some(item), Step::Index(_)) => {
                    node = item;
                    continue;
                }
                (Some(_), Step::Key(name)) => {
                    return Err((
                        format!("a list has no field `{name}`"),
                        "pick one of its items first, as in `[0]`".into(),
                    ));
                }
                (None, _) => {}
            }
            let (Some(members), Step::Key(name)) = (self.members(node), step) else {
                return Ok(Type::Any);
            };
            let help = || suggest(name, &Vec::from_iter(members.iter().map(|it| &it.name)));
            let found = members.iter().find(|it| it.name == *name);
            node = found.ok_or_else(|| (format!("the schema has no field `{name}`"), help()))?.node;
        }
        Ok(self.holds(node))
    }
}

/// Sorts the `count` entries of a map by member. An entry that no member is for is an error, since
/// it would be lost.
pub fn values_by_member<'a>(
    members: &[Member],
    mut reader: Reader<'a>,
    count: usize,
) -> Result<Vec<Option<&'a [u8]>>, String> {
    let mut values = vec![None; members.len()];
    for _ in 0..count {
        let name: &str = reader.read().map_err(cause)?;
        let index = members.iter().position(|it| it.name == name);
        values[index.ok_or_else(|| format!("the schema has no field `{name:.100}`"))?] =
            Some(reader.skip().map_err(cause)?);
    }
    Ok(values)
}
