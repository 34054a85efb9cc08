//! Compiles `.proto` files, and lays one message out as a list of nodes that refer to each other by
//! index.

use std::collections::HashMap;

use gale_operator::suggest;
use gale_tuple::{Type, write};
use prost_reflect::{Cardinality, FieldDescriptor, FileDescriptor, Kind, MessageDescriptor, Value};
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};

use crate::schema::{Member, SchemaFile};

#[derive(Debug)]
pub enum Node {
    /// Any kind but a message or an enum.
    Scalar(Kind),
    Enum(Vec<(i32, String)>),
    List {
        item: usize,
        is_packed: bool,
    },
    /// A map is a list of entries, each a message of a key and a value.
    Map {
        entry: usize,
    },
    Message(Message),
}

#[derive(Debug, Default)]
pub struct Message {
    /// A member's default is its value when it is not on the wire.
    pub members: Vec<Member>,
    pub tags: Vec<Tag>,
    /// Each field's number and index, sorted.
    pub by_number: Vec<(u32, usize)>,
    pub meaning: Meaning,
}

#[derive(Debug)]
pub struct Tag {
    pub number: u32,
    /// The index of the first member of the `oneof` that this one is in.
    pub oneof: Option<usize>,
    pub is_required: bool,
    /// Whether a zero is left off the wire, since a reader cannot tell it from no value.
    pub omits_zero: bool,
}

/// What a message stands for. All but the first are among Google's well-known types.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Meaning {
    #[default]
    Record,
    Timestamp,
    /// The value of its only field.
    Wrapper,
    /// The value of whichever field is set.
    Choice,
}

#[derive(Debug)]
pub struct ProtobufSchema {
    /// The first is the message itself.
    pub nodes: Vec<Node>,
    pub descriptor: MessageDescriptor,
    known: HashMap<String, usize>,
}

struct Sources(Vec<SchemaFile>);

impl FileResolver for Sources {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let file = self.0.iter().find(|it| it.name == name);
        File::from_source(name, &file.ok_or_else(|| protox::Error::file_not_found(name))?.text)
    }
}

/// Compiles the last of the files, which may import the others.
pub fn compile(files: &[SchemaFile]) -> Result<FileDescriptor, String> {
    let (name, mut resolver) = (files.last().map_or("", |it| &it.name), ChainFileResolver::new());
    resolver.add(GoogleFileResolver::new());
    resolver.add(Sources(files.into()));
    let mut compiler = protox::Compiler::with_file_resolver(resolver);
    // The debug form has the file, the line and the column.
    compiler.open_file(name).map_err(|error| format!("{error:?}"))?;
    compiler.descriptor_pool().get_file_by_name(name).ok_or_else(|| "it is empty".into())
}

/// The message with this name, or else the only one that no other message of the file holds.
pub fn message_named(
    file: &FileDescriptor,
    name: Option<&str>,
) -> Result<MessageDescriptor, String> {
    let all = Vec::from_iter(
        file.parent_pool()
            .all_messages()
            .filter(|it| it.parent_file() == *file && !it.is_map_entry()),
    );
    let names = Vec::from_iter(all.iter().map(MessageDescriptor::name));
    if let Some(name) = name {
        let found = all
            .iter()
            .find(|it| it.full_name() == name)
            .or(all.iter().find(|it| it.name() == name));
        return found
            .cloned()
            .ok_or_else(|| format!("it has no message `{name}`; {}", suggest(name, &names)));
    }
    let holds = |outer: &MessageDescriptor, inner: &MessageDescriptor| {
        outer != inner && outer.fields().any(|it| it.kind().as_message() == Some(inner))
    };
    let mut outermost = file
        .messages()
        .filter(|it| !file.parent_pool().all_messages().any(|outer| holds(&outer, it)));
    match (outermost.next(), outermost.next()) {
        (Some(only), None) => Ok(only),
        _ => Err(format!("name one of its messages; {}", suggest("", &names))),
    }
}

/// The message that the registry's framing means by these indexes.
pub fn message_at(file: &FileDescriptor, indexes: &[usize]) -> Result<MessageDescriptor, String> {
    let top = indexes.first().and_then(|it| file.messages().nth(*it));
    let found = indexes.iter().skip(1).fold(top, |outer, it| outer?.child_messages().nth(*it));
    found.ok_or_else(|| format!("it has no message at the indexes {indexes:?}"))
}

impl ProtobufSchema {
    pub fn new(descriptor: MessageDescriptor) -> Result<Self, String> {
        let mut schema =
            Self { nodes: Vec::new(), descriptor: descriptor.clone(), known: HashMap::new() };
        schema.add(Kind::Message(descriptor)).map(|_| schema)
    }

    /// The indexes that lead from the file to the message.
    pub fn indexes(&self) -> Vec<i32> {
        self.descriptor.path().iter().skip(1).step_by(2).copied().collect()
    }

    /// Fails unless the indexes lead to a message of this one's name, in these files or else in its own.
    pub fn check_type(
        &self,
        files: Option<&[SchemaFile]>,
        indexes: &[usize],
    ) -> Result<(), String> {
        let file = files.map_or_else(|| Ok(self.descriptor.parent_file()), compile)?;
        match message_at(&file, indexes)? {
            found if found.name() == self.descriptor.name() => Ok(()),
            found => Err(format!(
                "it is a `{}`, and not a `{}`",
                found.full_name(),
                self.descriptor.full_name()
            )),
        }
    }

    pub fn holds(&self, node: usize) -> Type {
        match &self.nodes[node] {
            Node::Scalar(Kind::Double | Kind::Float) => Type::Float,
            Node::Scalar(Kind::Bool) => Type::Bool,
            Node::Scalar(Kind::Bytes) => Type::Bytes,
            Node::Scalar(Kind::String) | Node::Enum(_) => Type::String,
            Node::Scalar(_) => Type::Int,
            Node::List { .. } => Type::List,
            Node::Map { .. } => Type::Map,
            Node::Message(message) => match message.meaning {
                Meaning::Record => Type::Map,
                Meaning::Timestamp => Type::Time,
                Meaning::Wrapper => self.holds(message.members[0].node),
                Meaning::Choice => Type::Any,
            },
        }
    }

    /// The node, if it is a message that stands for a record.
    pub fn record(&self, node: usize) -> Option<&Message> {
        match &self.nodes[node] {
            Node::Message(message) if message.meaning == Meaning::Record => Some(message),
            _ => None,
        }
    }

    fn push(&mut self, node: Node) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn add(&mut self, kind: Kind) -> Result<usize, String> {
        let descriptor = match kind {
            Kind::Message(descriptor) => descriptor,
            Kind::Enum(all) => {
                return Ok(self.push(Node::Enum(
                    all.values().map(|it| (it.number(), it.name().into())).collect(),
                )));
            }
            scalar => return Ok(self.push(Node::Scalar(scalar))),
        };
        if let Some(known) = self.known.get(descriptor.full_name()) {
            return Ok(*known);
        }
        // The name is known before the fields are read, so that a message can hold itself.
        let index = self.push(Node::Message(Message::default()));
        self.known.insert(descriptor.full_name().into(), index);
        let numbers =
            Vec::from_iter(descriptor.descriptor_proto().field.iter().map(|it| it.number() as u32));
        let mut message = Message { meaning: meaning(&descriptor), ..Message::default() };
        for field in numbers.iter().filter_map(|it| descriptor.get_field(*it)) {
            if field.is_group() {
                return Err(format!("`{}` is a group, which is not supported", field.full_name()));
            }
            let node = match self.add(field.kind())? {
                entry if field.is_map() => self.push(Node::Map { entry }),
                item if field.is_list() => {
                    self.push(Node::List { item, is_packed: field.is_packed() })
                }
                node => node,
            };
            let first = field.containing_oneof().and_then(|it| it.fields().next());
            let oneof = first.and_then(|first| numbers.iter().position(|it| *it == first.number()));
            let is_required = field.cardinality() == Cardinality::Required;
            message.by_number.push((field.number(), message.tags.len()));
            message.tags.push(Tag {
                number: field.number(),
                oneof,
                is_required,
                omits_zero: !field.supports_presence() && !field.is_list() && !field.is_map(),
            });
            let default = default(&field).filter(|_| !is_required);
            message.members.push(Member {
                name: field.name().into(),
                node,
                aliases: Vec::new(),
                default,
            });
        }
        message.by_number.sort_unstable();
        self.nodes[index] = Node::Message(message);
        Ok(index)
    }
}

fn meaning(message: &MessageDescriptor) -> Meaning {
    match (message.full_name().strip_prefix("google.protobuf."), message.fields().len()) {
        (Some("Timestamp"), 2) => Meaning::Timestamp,
        (Some("Value"), 6) => Meaning::Choice,
        (Some(name), 1) if name == "Struct" || name.ends_with("Value") => Meaning::Wrapper,
        _ => Meaning::Record,
    }
}

/// A field that can tell whether it is set is null if it is not, unless it declares a default.
fn default(field: &FieldDescriptor) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    let is_declared = field.field_descriptor_proto().default_value.is_some();
    let is_entry = field.parent_message().is_map_entry() && field.kind().as_message().is_none();
    if field.supports_presence() && !is_declared && !is_entry {
        return Some(vec![0xc0]);
    }
    match Value::default_value_for_field(field) {
        Value::Bool(flag) => write::bool(&mut out, flag),
        Value::I32(int) => write::int(&mut out, int.into()),
        Value::U32(int) => write::int(&mut out, int.into()),
        Value::I64(int) => write::int(&mut out, int),
        Value::U64(int) => super::read::unsigned(int, &mut out),
        Value::F32(float) => write::float(&mut out, float.to_string().parse().ok()?),
        Value::F64(float) => write::float(&mut out, float),
        Value::String(text) => write::str(&mut out, &text),
        Value::Bytes(bytes) => write::bytes(&mut out, &bytes),
        Value::EnumNumber(number) => {
            write::str(&mut out, field.kind().as_enum()?.get_value(number)?.name())
        }
        Value::List(_) => write::list(&mut out, 0),
        Value::Map(_) => write::map(&mut out, 0),
        Value::Message(_) => write::null(&mut out),
    }
    Some(out)
}
