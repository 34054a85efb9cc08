//! The `top` bolt, which keeps the first rows of each key or window.
//!
//! Map 1 has the rows. Their places begin with the end of their window if there is one, and with the
//! values under `order_by`. Of an input that only appends, the first `n` rows are all that is kept.

use gale_operator::{
    Bolt, Evolution, Fault, Op, OpenContext, Options, Output, Problem, StateSchema, StreamKind,
    Takes, suggest,
};
use gale_state::{State, UNSCHEDULED};
use gale_tuple::abi::Action;
use gale_tuple::{Field, Reader, Time, Type, Value, write};
use hashbrown::HashMap;

use super::expiry::KeyExpiry;
use super::{Cause, Gathered, NEVER_INSERTED, RowSet, StoredRow, sortable};
use crate::builtin::{BoltContext, BuiltinBolt, StateDescriptor, StateReader};
use crate::emit::{emit_at, just_before};
use crate::inputs::names;
use crate::keyed_process::{
    self, Key, KeyedProcessConfig, KeyedProcessFunction, KeyedTuple, SortKey, Visit,
};
use crate::time::TimeDomain;
use crate::time::duration::{micros, seconds};

const ROWS: u8 = 1;
const MAX_N: u64 = 10_000;

/// A batch ends once the rows that it has had to read take this much.
const READ_BYTES: usize = 1 << 20;

/// The length of a window under `window: input`, which is the least step of event time.
const INSTANT: i64 = 1;

pub struct Top {
    config: KeyedProcessConfig,
    rule: Rule,
    /// The input's fields, then the bounds of a window that is not the input's, and then the rank.
    emits: Vec<Field>,
    rows: RowSet,
    expiry: KeyExpiry,
    /// Whether the delete of a row that it has never had is passed on.
    feeds_sink: bool,
    /// The lists that the present batch has changed, and where each is among them, by key and window.
    changed: Vec<List>,
    places: HashMap<(Key, i64), usize>,
    read_bytes: usize,
    gathered: Gathered,
}

#[derive(Default)]
struct Rule {
    n: i64,
    /// Each field's index, and whether it is descending.
    order: Vec<(usize, bool)>,
    prefers_last: bool,
    window: Option<i64>,
    has_rank: bool,
}

/// The first rows of one key and window, as they were before the present batch.
struct List {
    key: Key,
    prefix: SortKey,
    before: Vec<(SortKey, StoredRow)>,
    is_full: bool,
    /// The highest serial number so far.
    arrival: i64,
    /// The last input that may have changed the first rows.
    cause: Option<Cause>,
}

impl BuiltinBolt for Top {
    const NAME: &'static str = "top";
    const STATE: StateReader = keyed_process::state_reader::<Self>();

    fn read(options: &mut Options<'_>, context: &BoltContext<'_>) -> Option<Self> {
        options.require("n");
        let n = options.typed("n", "a whole number from 1 to 10000", |it| {
            it.as_int().filter(|n| (1..=MAX_N as i64).contains(n))
        });
        let mut emits = context.fields(options);
        let order = read_order(options, &emits);
        let prefers_last = options.choice("keep", &[("first", false), ("last", true)]);
        let window =
            options.typed("window", "a time such as `1h`, or `input`", |value| {
                match value.as_str() {
                    Some("input") => Some(INSTANT),
                    _ => micros(value),
                }
            });
        let (rank, expiry) = (options.text("rank"), KeyExpiry::read(options));
        let timed = KeyedProcessConfig::read(options, TimeDomain::Event, context);
        if !options.has("order_by") && !options.has("keep") {
            let help = "add `order_by: revenue desc`, or `keep: last` for the latest rows";
            options.add(Problem::at(
                &["with"],
                "`top` needs the option `order_by` or `keep`",
                help,
            ));
        } else if prefers_last.is_some() && context.has_deletes() {
            options.refuse(
                "keep",
                "rows that change have no order of arrival",
                "add a field to `order_by`",
            );
        }
        let (unused, why) = if window.is_some() {
            ("expire", "a window is forgotten as it closes")
        } else {
            ("late", "only a window can have late tuples")
        };
        if options.has(unused) {
            options.refuse(unused, why, format!("remove `{unused}`"));
        }
        let bounds = ["window_start", "window_end"]
            .into_iter()
            .filter(|_| window.is_some_and(|it| it != INSTANT));
        let added = bounds.map(|name| {
            (
                "window",
                Field::new(name, Type::Time),
                "to rank the rows of each of its windows, write `window: input`",
            )
        });
        for (option, field, help) in added
            .chain(rank.map(|name| ("rank", Field::new(name, Type::Int), "choose another name")))
        {
            if names(&emits).any(|it| it == field.name) {
                options.refuse(
                    option,
                    format!("its input already has a field `{}`", field.name),
                    help,
                );
            }
            emits.push(field);
        }
        let rule = Rule {
            n: n?,
            order: order?,
            prefers_last: prefers_last == Some(true),
            window,
            has_rank: rank.is_some(),
        };
        let config = if window.is_some() { timed } else { KeyedProcessConfig::untimed(context) };
        Some(Self { expiry, emits, ..Self::new(config, rule) })
    }

    fn emits(&self) -> &[Field] {
        &self.emits
    }

    fn takes(options: &Value) -> Vec<Takes> {
        let advice = "remove `window`, and group by the field that has each row's window";
        vec![if options.get("window").is_some() {
            Takes::Appends(Some(advice.into()))
        } else {
            Takes::Table
        }]
    }

    fn kind(&self, inputs: &[StreamKind]) -> StreamKind {
        let group = &self.config.keys[0];
        match inputs {
            _ if self.rule.window.is_some() => StreamKind::Append,
            _ if self.rule.n == 1 => StreamKind::Upsert(group.clone()),
            _ if self.rule.has_rank => {
                StreamKind::Upsert([&group[..], &[self.emits.len() - 1]].concat())
            }
            [StreamKind::Upsert(key)] if group.iter().all(|it| key.contains(it)) => {
                StreamKind::Upsert(key.clone())
            }
            _ => StreamKind::Retract,
        }
    }

    fn state_descriptor(&self) -> Option<StateDescriptor> {
        Some(self.config.state_descriptor(format!("top {}", self.shape()), ", or remove `window`"))
    }

    fn open(self, opening: &OpenContext) -> Result<Box<dyn Bolt>, Fault> {
        self.config.clone().open(self, opening)
    }
}

/// The bolt that Gale adds before a sink that upserts. It is `top` with one row for each key and no
/// options, by which [`Top::of_state`] tells the two apart.
pub struct Materialize(Top);

impl BuiltinBolt for Materialize {
    const NAME: &'static str = "materialize";
    const STATE: StateReader = keyed_process::state_reader::<Top>();
    const IS_INTERNAL: bool = true;

    fn read(_: &mut Options<'_>, context: &BoltContext<'_>) -> Option<Self> {
        let top = Top::new(KeyedProcessConfig::untimed(context), Rule { n: 1, ..Rule::default() });
        // A sink that is added to a running topology has not had the earlier rows.
        Some(Self(Top { feeds_sink: true, ..top }))
    }

    fn emits(&self) -> &[Field] {
        &self.0.emits
    }

    fn kind(&self, inputs: &[StreamKind]) -> StreamKind {
        self.0.kind(inputs)
    }

    fn state_descriptor(&self) -> Option<StateDescriptor> {
        self.0.state_descriptor()
    }

    fn open(self, opening: &OpenContext) -> Result<Box<dyn Bolt>, Fault> {
        self.0.open(opening)
    }
}

/// Reads `revenue desc, name`, or a list of such parts.
fn read_order(options: &mut Options<'_>, fields: &[Field]) -> Option<Vec<(usize, bool)>> {
    let index_of = |name: &str| names(fields).position(|it| it == name.trim());
    let parts =
        options.typed("order_by", "fields, as in `[revenue desc, name]`", |value| match value {
            Value::List(parts) if !parts.is_empty() => parts.iter().map(Value::as_str).collect(),
            Value::String(name) if index_of(name).is_some() => Some(vec![&**name]),
            _ => Some(value.as_str()?.split(',').collect()),
        });
    let part = |text: &str| {
        let (name, direction) = text
            .trim()
            .rsplit_once(' ')
            .filter(|_| index_of(text).is_none())
            .unwrap_or((text, "asc"));
        let direction = ["asc", "desc"].iter().position(|it| direction.eq_ignore_ascii_case(it));
        let found = index_of(name).zip(direction.map(|it| it == 1));
        let (message, help) = match found {
            Some((index, _)) if !matches!(fields[index].holds, Type::List | Type::Map) => {
                return found;
            }
            Some(_) => {
                (format!("`{name}` has no order"), "order by a number, a time or text".into())
            }
            None if direction.is_none() => (
                format!("`{}` is not a field with `asc` or `desc`", text.trim()),
                "compute an expression in a `select` first".into(),
            ),
            None => (
                format!("its input has no field `{}`", name.trim()),
                suggest(name.trim(), &Vec::from_iter(names(fields))),
            ),
        };
        options.refuse("order_by", message, help);
        None
    };
    parts.unwrap_or_default().into_iter().map(part).collect()
}

impl Top {
    fn new(config: KeyedProcessConfig, rule: Rule) -> Self {
        let emits = crate::inputs::common_fields(&config.inputs);
        let kind = if let [only] = &config.kinds[..] { only } else { &StreamKind::Retract };
        Self {
            rows: RowSet::new(ROWS, &emits, kind),
            config,
            rule,
            emits,
            expiry: KeyExpiry::default(),
            feeds_sink: false,
            changed: Vec::new(),
            places: HashMap::new(),
            read_bytes: 0,
            gathered: Gathered::new(false),
        }
    }

    /// Checkpoints hold this text, so it must not change.
    fn shape(&self) -> String {
        let Rule { n, order, prefers_last, window, has_rank } = &self.rule;
        let order = order.iter().map(|(field, is_descending)| {
            format!("{}{}", self.emits[*field].name, if *is_descending { " desc" } else { "" })
        });
        let mut parts = Vec::from_iter([n.to_string()].into_iter().chain(order));
        parts.extend(prefers_last.then(|| "last".into()));
        parts.extend(window.map(|size| format!("window {}", seconds(size))));
        parts.extend(has_rank.then(|| "ranked".into()));
        parts.join(", ")
    }

    fn has_deletes(&self) -> bool {
        self.config.kinds.iter().any(StreamKind::has_deletes)
    }

    fn window_end(&self, time: i64) -> Option<i64> {
        self.rule.window.map(|size| time - time.rem_euclid(size) + size)
    }

    /// The index in `changed` of the tuple's list.
    fn list_of(&mut self, state: &mut State, tuple: &KeyedTuple<'_>) -> usize {
        let time = self.window_end(tuple.stamp.time).unwrap_or(UNSCHEDULED);
        *self.places.entry((tuple.key.into(), time)).or_insert_with(|| {
            let prefix = SortKey { time, ..SortKey::of(&[]) };
            let before = self.rows.first(state, tuple.key, &prefix, self.rule.n);
            let is_full = before.iter().map(|(_, it)| it.count).sum::<i64>() == self.rule.n;
            let arrival = before.iter().map(|(_, it)| it.arrival).max().unwrap_or(0);
            self.read_bytes += before.iter().map(|(_, it)| it.row.len() + 100).sum::<usize>();
            self.changed.push(List {
                key: tuple.key.into(),
                prefix,
                before,
                is_full,
                arrival,
                cause: None,
            });
            self.changed.len() - 1
        })
    }

    fn apply(&mut self, state: &mut State, tuple: &KeyedTuple<'_>) -> Result<(), String> {
        let (KeyedTuple { op, row, key, event_stamp, .. }, has_deletes) =
            (*tuple, self.has_deletes());
        let (at, mut bytes) = (self.list_of(state, tuple), Vec::new());
        let list = &mut self.changed[at];
        for &(field, is_descending) in &self.rule.order {
            sortable::write_field(row, field, is_descending, &mut bytes);
        }
        if !has_deletes {
            list.arrival += 1;
            let (start, lineage) = (bytes.len(), event_stamp.lineage.0 as i64 ^ i64::MIN);
            let sequence = if event_stamp.has_time() { event_stamp.sequence } else { list.arrival };
            [event_stamp.time, sequence, lineage]
                .into_iter()
                .for_each(|it| sortable::write_int(it, &mut bytes));
            if self.rule.prefers_last {
                sortable::invert(&mut bytes[start..]);
            }
        }
        let prefix = SortKey { time: list.prefix.time, ..SortKey::of(&bytes) };
        let last = list.before.last().filter(|_| list.is_full).map(|(place, _)| place);
        if !has_deletes && last.is_some_and(|last| prefix > *last) {
            return Ok(());
        }
        let (place, mut stored) = match op {
            Op::Delete => match self.rows.find(state, key, &prefix, row) {
                Some(found) => found,
                None if self.expiry.is_on() => return Ok(()),
                None if self.feeds_sink => {
                    // The sink may have the row from before. If the key has a row here, that has replaced it.
                    if self.rows.first(state, key, &prefix, 1).is_empty() {
                        self.gathered.add(row, -1, Cause::of(tuple));
                    }
                    return Ok(());
                }
                None => return Err(NEVER_INSERTED.into()),
            },
            Op::Insert => {
                let place = self.rows.place(prefix, row);
                let equal =
                    if self.rows.has_key() { None } else { self.rows.get(state, key, &place) };
                (
                    place,
                    equal.unwrap_or_else(|| StoredRow {
                        arrival: list.arrival,
                        row: row.into(),
                        ..StoredRow::default()
                    }),
                )
            }
        };
        stored.count += op.sign();
        self.rows.put(state, key, &place, &stored);
        if list.cause.is_some() || last.is_none_or(|last| place <= *last) {
            list.cause = Some(Cause::of(tuple));
        }
        Ok(())
    }

    /// Removes the rows that come after `kept`, the last of the first `n`.
    fn trim(&mut self, state: &mut State, list: &List, (last, kept): &(SortKey, StoredRow)) {
        let mut places = Vec::new();
        self.rows.map.scan(state, &list.key, last, |place, _| {
            places.extend((place.time == last.time).then(|| place.clone()));
            if place.time == last.time { Visit::Next } else { Visit::Stop }
        });
        places.iter().skip(1).for_each(|place| self.rows.map.remove(state, &list.key, place));
        self.rows.put(state, &list.key, last, kept);
    }

    /// Calls `each` with the rows as they are emitted.
    fn each_row(&self, rows: &[(SortKey, StoredRow)], mut each: impl FnMut(&[u8])) {
        let all = rows.iter().flat_map(|it| std::iter::repeat_n(it, it.1.count as usize));
        let mut row = Vec::new();
        for (rank, (SortKey { time, .. }, stored)) in (1..).zip(all) {
            let mut values = Reader::new(&stored.row);
            values.list().ok();
            row.clear();
            write::list(&mut row, self.emits.len());
            row.extend_from_slice(values.rest());
            if let Some(size) = self.rule.window.filter(|it| *it != INSTANT) {
                [time - size, *time]
                    .into_iter()
                    .for_each(|bound| write::time(&mut row, Time(bound)));
            }
            if self.rule.has_rank {
                write::int(&mut row, rank);
            }
            each(&row);
        }
    }
}

impl KeyedProcessFunction for Top {
    fn of_state(schema: &StateSchema) -> Option<Self> {
        match schema.options.get("n") {
            Some(_) => Self::of_schema(schema),
            None => Materialize::of_schema(schema).map(|it| it.0),
        }
    }

    fn config(&self) -> &KeyedProcessConfig {
        &self.config
    }

    fn process_tuple(&mut self, state: &mut State, tuple: KeyedTuple<'_>, out: &mut Output) {
        if let Err(error) = self.apply(state, &tuple) {
            out.actions.push(Action::Reject(tuple.id, error.into()));
        }
    }

    fn is_full(&self) -> bool {
        self.read_bytes >= READ_BYTES || self.gathered.is_full()
    }

    fn emit_gathered(&mut self, state: &mut State, has_inputs: bool, out: &mut Output) -> bool {
        let mut gathered = std::mem::take(&mut self.gathered);
        self.places.clear();
        self.read_bytes = 0;
        for list in std::mem::take(&mut self.changed) {
            let Some(cause) = list.cause else {
                self.expiry.touch(state, &list.key, !list.before.is_empty());
                continue;
            };
            let after = self.rows.first(state, &list.key, &list.prefix, self.rule.n);
            self.expiry.touch(state, &list.key, !after.is_empty());
            if let Some(last) = after.last().filter(|_| !self.has_deletes()) {
                self.trim(state, &list, last);
            }
            if self.rule.window.is_none() {
                self.each_row(&list.before, |row| gathered.add(row, -1, cause));
                self.each_row(&after, |row| gathered.add(row, 1, cause));
            }
        }
        self.gathered = gathered;
        self.gathered.emit(has_inputs, out)
    }

    fn deadline(&self, time: i64) -> i64 {
        self.window_end(time).map_or(time, |end| end - 1)
    }

    fn max_delay(&self) -> i64 {
        self.rule.window.unwrap_or(0)
    }

    fn next_due(&self, state: &mut State) -> Option<i64> {
        if self.rule.window.is_some() {
            self.rows.map.next_due(state)
        } else {
            self.expiry.next_due(state)
        }
    }

    fn fire_next(&mut self, state: &mut State, out: &mut Output) {
        if self.rule.window.is_none() {
            return KeyExpiry::take_next(state)
                .into_iter()
                .for_each(|key| self.rows.map.clear(state, &key));
        }
        let Some((time, key)) =
            self.rows.map.first(state).map(|(time, key)| (time, Key::from_slice(key)))
        else {
            return;
        };
        let rows = self.rows.first(state, &key, &SortKey { time, ..SortKey::of(&[]) }, self.rule.n);
        rows.iter().for_each(|(place, _)| self.rows.map.remove(state, &key, place));
        let mut rank = 0;
        self.each_row(&rows, |row| {
            rank += 1;
            out.rows.extend_from_slice(row);
            emit_at(just_before(time, rank), 0, out);
        });
    }

    fn fires_at_end_of_input(&self) -> bool {
        self.rule.window.is_some()
    }

    fn evolution(&self, old: &Self) -> Result<Evolution, String> {
        if self.shape() != old.shape() {
            return Err(format!(
                "it was kept for [top {}], and not [top {}]",
                old.shape(),
                self.shape()
            ));
        }
        let mut evolution = Evolution::default();
        self.rows.describe(
            &old.rows,
            &self.config.mapping(&old.config, None)?,
            "its rows",
            &mut evolution,
        )?;
        self.expiry.describe(old.expiry, &mut evolution);
        Ok(evolution)
    }

    fn migrate(&mut self, old: &Self, state: &mut State) -> Result<bool, String> {
        self.expiry.migrate(old.expiry, ROWS, state);
        self.rows.migrate(&self.config.mapping(&old.config, None)?, state);
        Ok(false)
    }

    fn show(&mut self, state: &mut State, key: &[u8]) -> Vec<(&'static str, Vec<Value>)> {
        vec![("rows", self.rows.show(state, key))]
    }
}
