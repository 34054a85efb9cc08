//! Reads a bolt's `inputs`.

use gale_proto::Grouping;

use crate::diagnostic::Problems;
use crate::keys::{Section, input};
use crate::mapping::{self, Name};
use crate::yaml::{Node, Shape};

#[derive(Clone, Debug)]
pub struct InputDraft<'a> {
    pub from: Name<'a>,
    /// `None` if the grouping has a mistake.
    pub grouping: Option<Grouping>,
    pub by: Vec<Name<'a>>,
    pub renamed_from: Vec<Name<'a>>,
    pub source: Upstream,
    /// For a custom grouping, its expression or its class.
    pub task: Option<Name<'a>>,
    pub java: Option<Name<'a>>,
    /// Set for a feedback input.
    pub max_loops: Option<u32>,
    /// The key `changes`.
    pub reads_changes_as_rows: bool,
    /// Set if Gale has chosen the fields to group by. These are their indexes.
    pub chosen_by: Option<Vec<usize>>,
    /// The stream of `source`, if Gale has added a bolt at either end, so that `from` does not name it.
    pub stream: Option<String>,
}

/// What `from` names. It is `Unknown` until the graph is connected, or if there is no such
/// component.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upstream {
    Unknown,
    DeadLetters,
    /// An index into the drafts.
    Component(usize),
}

impl<'a> InputDraft<'a> {
    /// An input that is only a name.
    pub fn plain(from: Name<'a>) -> Self {
        Self {
            from,
            grouping: Some(input::GROUPING.default_value()),
            by: Vec::new(),
            renamed_from: Vec::new(),
            task: None,
            java: None,
            max_loops: None,
            source: Upstream::Unknown,
            reads_changes_as_rows: false,
            chosen_by: None,
            stream: None,
        }
    }

    /// The name of the stream of `source` that the input reads.
    pub fn stream(&self) -> &str {
        self.stream.as_deref().or(self.names().1).unwrap_or(gale_tuple::abi::Stream::DEFAULT)
    }

    /// The indexes of the fields to group by, unless one of them is missing.
    pub fn key(&self, fields: &[gale_tuple::Field]) -> Option<Vec<usize>> {
        let index = |by: &Name<'_>| fields.iter().position(|it| it.name == by.text);
        self.chosen_by.clone().or_else(|| self.by.iter().map(index).collect())
    }

    /// Groups the input by the fields with these indexes.
    pub fn group_by(&mut self, key: Vec<usize>) {
        self.grouping = Some(if key.is_empty() { Grouping::Global } else { Grouping::Fields });
        (self.by, self.chosen_by) = (Vec::new(), Some(key));
    }
    /// The component and the stream in `from`.
    pub fn names(&self) -> (&'a str, Option<&'a str>) {
        self.from
            .text
            .split_once('.')
            .map_or((self.from.text, None), |(id, stream)| (id, Some(stream)))
    }
}

pub fn read<'a>(node: &'a Node, problems: &'a Problems) -> Option<InputDraft<'a>> {
    if !matches!(node.shape, Shape::Map(_)) {
        return mapping::name(node, "an input", problems).map(InputDraft::plain);
    }
    let mut input = Section::new(node, "an input", problems)?;
    let grouping = match input.get(input::GROUPING) {
        Some(_) => input.read(input::GROUPING),
        None => (!input.is_misspelt(input::GROUPING)).then(|| input::GROUPING.default_value()),
    };
    let (from, by) = (input.name(input::FROM), input.names(input::BY));
    match (grouping, by.first()) {
        (Some(grouping), None) if grouping.is_keyed() => {
            let message = format!("`{}` grouping needs `by`", grouping.name());
            problems.add(&node.span, message, "add `by: [field]`");
        }
        (Some(grouping), Some(field)) if !grouping.is_keyed() => {
            let message = format!("`{}` grouping takes no `by`", grouping.name());
            problems.add(&field.span, message, "write `grouping: fields`, or remove `by`");
        }
        _ => {}
    }
    let renamed_from = input.names(input::RENAMED_FROM);
    match (grouping, renamed_from.first()) {
        (Some(Grouping::Fields), Some(first))
            if !by.is_empty() && by.len() != renamed_from.len() =>
        {
            let message = "`renamed_from` and `by` have different numbers of fields";
            problems.add(
                &first.span,
                message,
                "give the earlier name of each field under `by`, in order",
            );
        }
        (Some(grouping), Some(first)) if grouping != Grouping::Fields => {
            let message = format!("`{}` grouping has no key to rename", grouping.name());
            problems.add(
                &first.span,
                message,
                "to give the bolt's earlier id, put `renamed_from` beside `inputs`",
            );
        }
        _ => {}
    }
    let (task, java) = (input.name(input::TASK), input.name(input::JAVA));
    match (grouping, task.as_ref().or(java.as_ref())) {
        (Some(Grouping::Custom), None) if input.lacks(input::TASK) => {
            problems.add(
                &node.span,
                "`custom` grouping needs `task`",
                "add an expression, as in `task: n % tasks`",
            );
        }
        (Some(Grouping::Custom), Some(first)) if task.is_some() && java.is_some() => {
            problems.add(&first.span, "this grouping has both `task` and `java`", "keep one");
        }
        (Some(grouping), Some(first)) if grouping != Grouping::Custom => {
            let message = format!("`{}` grouping picks the task by itself", grouping.name());
            problems.add(&first.span, message, "write `grouping: custom`");
        }
        _ => {}
    }
    let max_loops =
        match input.read_or_default(input::FEEDBACK) || input.is_misspelt(input::FEEDBACK) {
            true => Some(input.read_or_default(input::MAX_LOOPS)),
            false => {
                input.forbid(
                    input::MAX_LOOPS,
                    "`max_loops` is for an input that closes a cycle",
                    "add `feedback: true`, or remove it",
                );
                None
            }
        };
    let reads_changes_as_rows = input.read_or_default(input::CHANGES);
    if input.lacks(input::FROM) {
        problems.add(&node.span, "this input has no `from`", "add `from: component`");
    }
    input.finish();
    Some(InputDraft {
        grouping,
        by,
        renamed_from,
        task,
        java,
        max_loops,
        reads_changes_as_rows,
        ..InputDraft::plain(from?)
    })
}
