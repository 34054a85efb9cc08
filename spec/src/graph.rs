//! Builds the graph: resolves each input, sorts the components, and checks the groupings.

use std::collections::HashMap;

use gale_operator::{dead_letter, suggest};
use gale_proto::{self as proto, Component, Grouping};
use gale_tuple::Encode;
use gale_tuple::abi::{Input, Stream};

use crate::component::ComponentDraft;
use crate::diagnostic::Problems;
use crate::inputs::{InputDraft, Upstream};

/// Finds the component of each input, and returns the indexes of the drafts in topological order.
pub fn connect(drafts: &mut [ComponentDraft<'_>], problems: &Problems) -> Vec<usize> {
    let mut ids: Vec<String> = drafts.iter().map(|draft| draft.id().to_owned()).collect();
    ids.push(dead_letter::SOURCE.into());
    for input in drafts.iter_mut().flat_map(|draft| &mut draft.inputs) {
        let (id, _) = input.names();
        input.source = match ids.iter().position(|known| known == id) {
            Some(index) if index + 1 == ids.len() => Upstream::DeadLetters,
            Some(index) => Upstream::Component(index),
            None => {
                problems.add(
                    &input.from.span,
                    format!("there is no component `{id}`"),
                    suggest(id, &ids),
                );
                Upstream::Unknown
            }
        };
    }
    check_feedback(drafts, problems);
    order(drafts, problems)
}

/// The stream that an input reads, if that is known.
pub fn resolve(drafts: &[ComponentDraft<'_>], input: &InputDraft<'_>) -> Option<Input> {
    let ((source, _), name) = (input.names(), input.stream());
    match input.source {
        Upstream::Unknown => None,
        Upstream::DeadLetters => (name == Stream::DEFAULT).then(dead_letter::input),
        Upstream::Component(index) => {
            let stream =
                drafts[index].streams.as_ref()?.iter().find(|stream| stream.name == name)?;
            Some(Input {
                source: source.into(),
                stream: name.into(),
                fields: stream.fields.clone(),
            })
        }
    }
}

/// Checks every input against what its source emits, and returns the components in `order`.
pub fn finish(
    drafts: &[ComponentDraft<'_>],
    order: &[usize],
    key_groups: u32,
    problems: &Problems,
) -> Vec<Component> {
    let mut place = vec![0; drafts.len()];
    order.iter().enumerate().for_each(|(at, &index)| place[index] = at as u32);
    let mut checker =
        Checker { drafts, place, key_groups, first_readers: HashMap::new(), problems };
    order.iter().map(|&index| checker.component(&drafts[index])).collect()
}

/// Refuses a feedback input that closes no cycle of unmarked inputs.
fn check_feedback(drafts: &[ComponentDraft<'_>], problems: &Problems) {
    for (reader, draft) in drafts.iter().enumerate() {
        for input in draft.inputs.iter().filter(|it| it.max_loops.is_some()) {
            let (id, (source, _)) = (draft.id(), input.names());
            if draft.inputs.iter().all(|it| it.max_loops.is_some()) {
                let message =
                    format!("nothing can enter the loop, since `{id}` has only feedback inputs");
                problems.add(
                    &input.from.span,
                    message,
                    "mark the input that leads back to where tuples enter",
                );
            } else if input.source != Upstream::Unknown && !is_fed_by(drafts, input.source, reader)
            {
                let message = format!(
                    "`{source}` is not downstream of `{id}`, so this input closes no cycle"
                );
                problems.add(
                    &input.from.span,
                    message,
                    "remove `feedback`; mark just one input of each cycle",
                );
            }
        }
    }
}

/// Whether `start` is the draft `wanted`, or gets that draft's tuples through unmarked inputs.
fn is_fed_by(drafts: &[ComponentDraft<'_>], start: Upstream, wanted: usize) -> bool {
    let (mut is_seen, mut frontier) = (vec![false; drafts.len()], vec![start]);
    while let Some(source) = frontier.pop() {
        if let Upstream::Component(at) = source
            && !std::mem::replace(&mut is_seen[at], true)
        {
            frontier.extend(
                drafts[at].inputs.iter().filter(|it| it.max_loops.is_none()).map(|it| it.source),
            );
        }
    }
    is_seen[wanted]
}

/// A topological sort, depth first and without recursion, that leaves feedback inputs out. Any other
/// input that closes a cycle is reported and then skipped.
fn order(drafts: &[ComponentDraft<'_>], problems: &Problems) -> Vec<usize> {
    let (mut order, mut is_seen) = (Vec::new(), vec![false; drafts.len()]);
    for start in 0..drafts.len() {
        let mut path = Vec::new();
        if !std::mem::replace(&mut is_seen[start], true) {
            path.push((start, drafts[start].inputs.iter()));
        }
        while let Some((at, inputs)) = path.last_mut() {
            let Some(input) = inputs.next() else {
                order.push(*at);
                path.pop();
                continue;
            };
            let (Upstream::Component(source), None) = (input.source, input.max_loops) else {
                continue;
            };
            if let Some(first) = path.iter().position(|(on_path, _)| *on_path == source) {
                let flow = path[first..].iter().rev().map(|(index, _)| drafts[*index].id());
                let cycle: Vec<&str> = [drafts[source].id()].into_iter().chain(flow).collect();
                let help = cycle_help(drafts, &Vec::from_iter(path[first..].iter().map(|it| it.0)));
                problems.add(&input.from.span, format!("a cycle: {}", cycle.join(" -> ")), help);
            } else if !std::mem::replace(&mut is_seen[source], true) {
                path.push((source, drafts[source].inputs.iter()));
            }
        }
    }
    order
}

/// Names the input to mark. Each of `members` reads the next, and the last reads the first.
fn cycle_help(drafts: &[ComponentDraft<'_>], members: &[usize]) -> String {
    let is_outer =
        |input: &InputDraft<'_>| !members.iter().any(|&it| input.source == Upstream::Component(it));
    let entry = members.iter().position(|&it| drafts[it].inputs.iter().any(is_outer)).unwrap_or(0);
    let (bolt, source) = (&drafts[members[entry]], members[(entry + 1) % members.len()]);
    let input = bolt.inputs.iter().find(|it| it.source == Upstream::Component(source));
    let from = input.map_or(drafts[source].id(), |it| it.from.text);
    format!(
        "for a loop, write `{{ from: {from}, feedback: true }}` in `{}`; or remove one of these inputs",
        bolt.id()
    )
}

struct Checker<'a> {
    drafts: &'a [ComponentDraft<'a>],
    /// Each draft's index in the checked graph.
    place: Vec<u32>,
    key_groups: u32,
    /// For each source and stream, its first reader and that reader's grouping.
    first_readers: HashMap<(String, String), (&'a str, Grouping)>,
    problems: &'a Problems,
}

impl<'a> Checker<'a> {
    fn component(&mut self, draft: &'a ComponentDraft<'a>) -> Component {
        let mut inputs: Vec<proto::Input> = Vec::new();
        for written in &draft.inputs {
            let Some(input) = self.input(draft, written) else { continue };
            let is_same =
                |it: &proto::Input| (it.component, it.stream) == (input.component, input.stream);
            // A built-in whose options are wrong has not said whether it can read a stream twice.
            if inputs.iter().any(is_same) && !draft.tells_inputs_apart && draft.streams.is_some() {
                let message = format!("`{}` reads `{}` twice", draft.id(), written.from.text);
                self.problems.add(&written.from.span, message, "remove one of the two");
            }
            inputs.push(input);
        }
        let tasks = draft.component.parallelism;
        if tasks > self.key_groups
            && inputs.iter().any(|input| input.grouping() == Grouping::Fields)
        {
            let message = format!(
                "`{}` has {tasks} tasks, but keys fall into {} groups",
                draft.id(),
                self.key_groups
            );
            let span = draft.locate(&["parallelism"], false);
            self.problems.add(&span, message, "lower `parallelism`, or raise `key_groups`");
        }
        let mut options = Vec::new();
        draft.options.encode(&mut options);
        let streams = draft.streams.iter().flatten().zip(&draft.timed_streams).enumerate();
        let streams = streams
            .map(|(at, (stream, is_timed))| stored_stream(stream, *is_timed, &draft.kind_of(at)))
            .collect();
        Component { options: options.into(), streams, inputs, ..draft.component.clone() }
    }

    fn input(
        &mut self,
        reader: &'a ComponentDraft<'a>,
        written: &InputDraft<'_>,
    ) -> Option<proto::Input> {
        let (from, span) = (written.from.text, &written.from.span);
        let (component, streams) = match written.source {
            Upstream::Unknown => return None,
            Upstream::DeadLetters => (None, vec![Stream::DEFAULT]),
            Upstream::Component(index) => {
                let streams = self.drafts[index].streams.as_ref()?;
                (Some(self.place[index]), streams.iter().map(|stream| &*stream.name).collect())
            }
        };
        let Some(input) = resolve(self.drafts, written) else {
            let (id, name) = written.names();
            let name = name.unwrap_or_default();
            self.problems.add(
                span,
                format!("`{id}` has no stream `{name}`"),
                suggest(name, &streams),
            );
            return None;
        };
        if input.fields.is_empty() {
            self.report_no_fields(written, &streams);
            return None;
        }
        let names: Vec<&str> = input.fields.iter().map(|field| &*field.name).collect();
        let by = written.by.iter().filter_map(|field| {
            let index = names.iter().position(|name| *name == field.text);
            if index.is_none() {
                let message = format!("`{from}` emits no field `{}`", field.text);
                self.problems.add(&field.span, message, suggest(field.text, &names));
            }
            index.map(|index| index as u32)
        });
        let by = by.chain(written.chosen_by.iter().flatten().map(|&index| index as u32));
        let (by, grouping) = (by.collect(), written.grouping?);
        let stream = streams.iter().position(|name| *name == input.stream)? as u32;
        self.check_custom(written, &input);
        self.check_direct(reader, written, grouping, input);
        let renamed_from = written.renamed_from.iter().map(|name| name.text.into()).collect();
        let [task, java] =
            [&written.task, &written.java].map(|it| it.as_ref().map(|it| it.text.into()));
        let max_loops = written.max_loops;
        Some(proto::Input {
            component,
            stream,
            grouping: grouping.into(),
            by,
            renamed_from,
            max_loops,
            task,
            java,
            reads_changes_as_rows: written.reads_changes_as_rows,
        })
    }

    fn check_custom(&self, written: &InputDraft<'_>, input: &Input) {
        if let Some(task) = &written.task
            && let Err(problem) = gale_expr::TaskChooser::compile(task.text, &input.fields)
        {
            self.problems.add(&task.span, problem.message, problem.help);
        }
        let is_from_java = matches!(written.source, Upstream::Component(it) if self.drafts[it].component.java().is_some());
        if let Some(class) = written.java.as_ref().filter(|_| !is_from_java) {
            let message =
                format!("a Java grouping runs in its sender, and `{}` is not Java", input.source);
            self.problems.add(
                &class.span,
                message,
                "write the grouping as an expression, under `task`",
            );
        }
    }

    fn report_no_fields(&self, written: &InputDraft<'_>, streams: &[&str]) {
        let (id, _) = written.names();
        let help = match streams.get(1) {
            Some(named) => format!("read a named stream, such as `{id}.{named}`"),
            None if self.is_code(written) => format!("list its fields under `emits` in `{id}`"),
            None => "read from another component".into(),
        };
        let message = format!("`{id}` emits nothing on its default stream");
        self.problems.add(&written.from.span, message, help);
    }

    fn check_direct(
        &mut self,
        reader: &'a ComponentDraft<'a>,
        written: &InputDraft<'_>,
        grouping: Grouping,
        input: Input,
    ) {
        let (from, span) = (written.from.text, &written.from.span);
        let is_direct = grouping == Grouping::Direct;
        if is_direct && !self.is_code(written) {
            let message = format!("`{from}` cannot be read with `direct`");
            return self.problems.add(
                span,
                message,
                "only your own code can name a task; choose another grouping",
            );
        }
        let (first, other) = *self
            .first_readers
            .entry((input.source, input.stream))
            .or_insert((reader.id(), grouping));
        if is_direct != (other == Grouping::Direct) {
            let (here, there) = (grouping.name(), other.name());
            let message =
                format!("`{from}` is read with `{here}` here, but with `{there}` by `{first}`");
            self.problems.add(
                span,
                message,
                "`direct` cannot share a stream; give it one of its own under `streams`",
            );
        }
    }

    fn is_code(&self, written: &InputDraft<'_>) -> bool {
        matches!(written.source, Upstream::Component(index) if self.drafts[index].component.is_users_own())
    }
}

fn stored_stream(
    stream: &Stream,
    has_event_time: bool,
    kind: &gale_operator::StreamKind,
) -> proto::Stream {
    let (kind, key) = kind.to_parts();
    let fields = stream.fields.iter();
    let fields = fields
        .map(|field| proto::Field { name: field.name.clone(), holds: field.holds.name().into() });
    proto::Stream {
        name: stream.name.clone(),
        fields: fields.collect(),
        has_event_time,
        kind: kind.into(),
        key,
    }
}
