//! Reads a component's `emits` and `streams`.

use gale_operator::suggest;
use gale_tuple::abi::Stream;
use gale_tuple::{Field, Type};

use crate::diagnostic::Problems;
use crate::mapping::{self, Name};
use crate::yaml::{Key, Node, Shape};

/// Reads `[word, count]`, `{ at: time }`, or a list that mixes both forms.
pub fn fields(node: &Node, problems: &Problems) -> Vec<Field> {
    let mut fields: Vec<Field> = Vec::new();
    let mut add = |name: Name<'_>, holds| {
        if fields.iter().any(|field| field.name == name.text) {
            problems.add(
                &name.span,
                format!("duplicate field `{}`", name.text),
                "rename or remove one",
            );
        }
        fields.push(Field::new(name.text, holds));
    };
    for item in node.items() {
        if let Shape::Map(entries) = &item.shape {
            for (Key { name, span }, holds) in entries {
                add(Name { text: name, span: span.clone() }, field_type(holds, problems));
            }
        } else if let Some(name) = mapping::name(item, "a field", problems) {
            add(name, Type::Any);
        }
    }
    fields
}

pub fn named(node: &Node, problems: &Problems) -> Vec<Stream> {
    let stream = |(key, node): &(Key, Node)| {
        mapping::check_id(&key.name, &key.span, "a stream", problems);
        if key.name == Stream::DEFAULT {
            problems.add(
                &key.span,
                "`default` is not a named stream",
                "list its fields under `emits`",
            );
        }
        let fields = fields(node, problems);
        if fields.is_empty() {
            problems.add(
                &key.span,
                format!("the stream `{}` has no fields", key.name),
                "list them: `[a, b]`",
            );
        }
        Stream::new(&key.name, fields)
    };
    mapping::entries(node, "`streams`", problems).iter().map(stream).collect()
}

fn field_type(node: &Node, problems: &Problems) -> Type {
    let name = Some(node).filter(|node| !node.is_null());
    let Some(name) = name.and_then(|node| mapping::name(node, "a type", problems)) else {
        return Type::Any;
    };
    Type::from_name(name.text).unwrap_or_else(|| {
        let help = suggest(name.text, &Type::ALL.map(Type::name));
        problems.add(&name.span, format!("there is no type `{}`", name.text), help);
        Type::Any
    })
}
