//! Reads a spout's `event_time`, and works out which streams have event time.

use gale_operator::suggest;
use gale_proto::EventTime;
use gale_tuple::Type;
use gale_tuple::abi::Stream;

use crate::component::ComponentDraft;
use crate::diagnostic::Problems;
use crate::inputs::{InputDraft, Upstream};
use crate::keys::{Section, event_time, spout};

/// An `event_time` with a mistake is still returned, with no field, so that the bolts which need
/// event time are not reported too.
pub fn read(spout: &mut Section<'_>) -> Option<EventTime> {
    let Some(node) = spout.get(spout::EVENT_TIME) else {
        return spout.is_misspelt(spout::EVENT_TIME).then(EventTime::default);
    };
    let Some(mut keys) = Section::new(node, "`event_time`", spout.problems) else {
        return Some(EventTime::default());
    };
    if keys.lacks(event_time::FIELD) {
        let help = "add `field: name`, for the field that holds each tuple's time";
        keys.problems.add(&node.span, "`event_time` has no `field`", help);
    }
    let lag_micros = keys.read_or_default(event_time::LAG);
    let max_ahead = keys.read_or_default(event_time::MAX_AHEAD);
    let advances_on_idle = keys.read_or_default(event_time::ON_IDLE);
    if let Some(on_idle) = keys.get(event_time::ON_IDLE).filter(|_| advances_on_idle) {
        if keys.lacks(event_time::IDLE) {
            let help = "add `idle: 30s`, for how long a split must be silent first";
            keys.problems.add(&on_idle.span, "`on_idle: advance` needs `idle`", help);
        } else if lag_micros.is_none() {
            let message = "under `lag: all` there is no watermark to advance";
            keys.problems.add(&on_idle.span, message, "give `lag` a time, or remove `on_idle`");
        }
    }
    let rule = EventTime {
        max_ahead_micros: max_ahead.unwrap_or(u64::MAX),
        advances_on_idle,
        field: keys.name(event_time::FIELD).map(|name| name.text.into()).unwrap_or_default(),
        lag_micros,
        idle_micros: keys.read(event_time::IDLE),
        split: keys.name(event_time::SPLIT).map(|name| name.text.into()),
    };
    keys.finish();
    Some(rule)
}

/// The rule of a spout that gives its tuples a time of its own, which is in order and is never wrong.
pub fn of_own_field(field: &str) -> EventTime {
    EventTime {
        field: field.into(),
        lag_micros: Some(0),
        max_ahead_micros: u64::MAX,
        ..EventTime::default()
    }
}

/// Checks a spout's `event_time` against the fields of its streams.
pub fn check(draft: &ComponentDraft<'_>, problems: &Problems) {
    let rule = draft.component.event_time.as_ref().filter(|rule| !rule.field.is_empty());
    let Some((rule, streams)) = rule.zip(draft.streams.as_ref()) else { return };
    let (id, name, is_own) = (draft.id(), &rule.field, draft.component.is_users_own());
    let at = |key| draft.locate(&["event_time", key], false);
    let fields = || streams.iter().flat_map(|stream| &stream.fields);
    let names: Vec<&str> = fields().map(|field| &*field.name).collect();
    // Only `code` can emit a time in an untyped field. A multilang value is a time only if its
    // field is declared so.
    let may_be_time =
        |holds| holds == Type::Time || (holds == Type::Any && draft.component.code().is_some());
    if !names.contains(&name.as_str()) {
        problems.add(
            &at("field"),
            format!("`{id}` emits no field `{name}`"),
            suggest(name, &names),
        );
    } else if fields().any(|field| field.name == *name && !may_be_time(field.holds)) {
        let help = format!("declare it under `emits` as `{name}: time`");
        problems.add(&at("field"), format!("`{name}` is not a time"), help);
    }
    let Some(split) = &rule.split else { return };
    if !is_own {
        problems.add(&at("split"), "a built-in knows its own splits", "remove `split`");
    } else if streams.iter().any(|stream| has_field(stream, name) && !has_field(stream, split)) {
        let message = format!("`{id}` emits no field `{split}` beside `{name}`");
        problems.add(&at("split"), message, suggest(split, &names));
    }
}

/// For each of a component's streams, whether it has event time. The component's sources must have
/// been described already.
pub fn of_streams(drafts: &[ComponentDraft<'_>], draft: &ComponentDraft<'_>) -> Vec<bool> {
    let streams = draft.streams.iter().flatten();
    let Some(rule) = &draft.component.event_time else {
        let is_timed = draft.inputs.iter().any(|input| of_input(drafts, input));
        return streams.map(|_| is_timed).collect();
    };
    let is_wrong = !streams.clone().any(|stream| has_field(stream, &rule.field));
    streams.map(|stream| is_wrong || has_field(stream, &rule.field)).collect()
}

pub fn of_input(drafts: &[ComponentDraft<'_>], input: &InputDraft<'_>) -> bool {
    let Upstream::Component(index) = input.source else { return false };
    let (source, name) = (&drafts[index], input.stream());
    let mut streams = source.streams.iter().flatten().zip(&source.timed_streams);
    streams.any(|(stream, is_timed)| stream.name == name && *is_timed)
}

fn has_field(stream: &Stream, name: &str) -> bool {
    stream.fields.iter().any(|field| field.name == name)
}
