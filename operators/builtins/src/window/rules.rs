//! The rules by which a bolt cuts windows: its present `size` and `slide`, and earlier ones that still
//! have open windows.
//!
//! Each rule has the windows that start in its own span of time, so a tuple can be in windows of two
//! rules only where windows overlap anyway. A count window changes rules for each key by itself.
//!
//! A bolt that has had several rules has a [`RULE`] record for each of them in every key group. It is a
//! stored format: a list of the rule's number, its span, its shift and its options.

use std::collections::BTreeMap;
use std::ops::Range;

use gale_operator::{StateInspector, StateSchema};
use gale_state::State;
use gale_tuple::{Encode, Field, Reader, Value};

use super::assigner::{MIN_TIME, TIME_LIMIT};
use super::settings::{Measure, Settings};
use super::slot::{CLOSED, LATEST_CLOSED_END, LISTS_UNREPORTED, RULE, Slot};
use super::store::WindowStore;

/// The options that say where windows start and end.
const RULE_OPTIONS: [&str; 4] = ["size", "slide", "offset", "timezone"];

#[derive(Clone, Debug)]
pub struct Rule {
    number: i64,
    /// The instants at which the rule's windows may start.
    span: Range<i64>,
    /// See [`Zone::shift`](super::zone::Zone::shift).
    shift: i64,
    options: Vec<(String, Value)>,
}

/// The open windows of one task, under each of its rules.
pub struct Rules {
    pub schema: StateSchema,
    pub current: WindowStore,
    /// Oldest first.
    pub earlier: Vec<WindowStore>,
    /// From this instant on, tuples belong to the current rule alone.
    pub settled_from: i64,
    /// One for each store, or none if the bolt has had only one rule.
    stored: Vec<Rule>,
}

impl Rule {
    fn of(schema: &StateSchema, settings: &Settings) -> Self {
        let own = |name: &&str| Some(((*name).to_owned(), schema.options.get(name)?.clone()));
        let options = RULE_OPTIONS.iter().filter_map(own).collect();
        Self { number: 0, span: MIN_TIME..i64::MAX, shift: settings.zone.shift, options }
    }

    fn slot(&self) -> Slot {
        Slot::of_rule(self.number)
    }

    /// The settings of a bolt with this schema, had it this rule.
    pub fn settings(&self, schema: &StateSchema) -> Option<Settings> {
        let Value::Map(mut options) = schema.options.clone() else { return None };
        options.retain(|(name, _)| !RULE_OPTIONS.contains(&&**name));
        options.extend(self.options.clone());
        let mut settings =
            Settings::of_schema(&StateSchema { options: Value::Map(options), ..schema.clone() })?;
        (settings.zone.shift, settings.slot) = (self.shift, self.slot());
        settings.limit_to(&self.span);
        Some(settings)
    }

    /// The stored rules, oldest first, or else the one rule of `schema`.
    pub fn all(schema: &StateSchema, settings: &Settings, state: &mut State) -> Vec<Self> {
        let stored = Self::stored(state);
        if stored.is_empty() { vec![Self::of(schema, settings)] } else { stored }
    }

    fn stored(state: &mut State) -> Vec<Self> {
        let mut all = BTreeMap::new();
        for group in state.key_group_range() {
            // Slot 0 has an empty record whenever any other slot has a rule.
            let slots =
                if state.builtin_record(group, &[&[RULE]]).is_some() { Slot::COUNT } else { 0 };
            for slot in (0..slots).map(|number| Slot::of_rule(number.into())) {
                let record = state.builtin_record(group, &[&slot.group_record(RULE)]);
                match record.filter(|record| !record.is_empty()).map(Self::decode) {
                    Some(Some(rule)) => drop(all.insert(rule.number, rule)),
                    Some(None) => state.report_malformed("a rule of its windows cannot be read"),
                    None => {}
                }
            }
        }
        all.into_values().collect()
    }

    fn decode(record: &[u8]) -> Option<Self> {
        use Value::{Int, Map};
        let all: Vec<Value> = Reader::new(record).read().ok()?;
        let [Int(number), Int(from), Int(until), Int(shift), Map(options)] = all.first_chunk()?
        else {
            return None;
        };
        Some(Self { number: *number, span: *from..*until, shift: *shift, options: options.clone() })
    }

    fn save_all(rules: &[Self], state: &mut State) {
        let mut records = BTreeMap::from([(vec![RULE], Vec::new())]);
        for Self { number, span, shift, options } in rules {
            let numbers = [*number, span.start, span.end, *shift].map(Value::Int);
            let record = records.entry(Slot::of_rule(*number).group_record(RULE)).or_default();
            [&numbers[..], &[Value::Map(options.clone())]].concat().encode(record);
        }
        for (group, (name, record)) in
            state.key_group_range().flat_map(|group| records.iter().map(move |it| (group, it)))
        {
            if state.builtin_record(group, &[name]) != Some(record) {
                state.put_builtin_record(group, &[name], Some(record));
            }
        }
    }

    /// Removes the earlier rules that have no window left, and whose tuples would be late by `passed`.
    pub fn drop_finished(
        rules: &mut Vec<Self>,
        schema: &StateSchema,
        passed: i64,
        state: &mut State,
    ) {
        let count = rules.len();
        let mut all = Vec::from_iter(rules.iter().filter_map(|rule| rule.settings(schema)));
        // A rule whose windows overlap this one's could still take such a tuple for one more slide.
        let mut late_from = |own: &Settings| {
            let Range { start, end } = own.instants;
            let overlapping = all.iter_mut().filter(|it| {
                it.slot != own.slot && it.instants.start < end && start < it.instants.end
            });
            let a_slide_later = overlapping.map(|it| {
                let next = it.first_start_from(end.min(TIME_LIMIT));
                it.first_start_from(next + 1)
            });
            a_slide_later.fold(end, i64::max)
        };
        let is_finished = |rule: &mut Self| {
            rule.settings(schema).is_some_and(|it| match it.measure {
                Measure::Count => passed == i64::MAX && !has_keys(it.slot, state),
                _ => late_from(&it) <= passed && state.first_scheduled(it.slot.windows()).is_none(),
            })
        };
        for rule in Vec::from_iter(rules.extract_if(..count - 1, is_finished)) {
            for group in state.key_group_range() {
                for first_byte in [CLOSED, LATEST_CLOSED_END, LISTS_UNREPORTED, RULE] {
                    state.put_builtin_record(group, &[&rule.slot().group_record(first_byte)], None);
                }
            }
        }
        if rules.len() < count {
            Self::save_all(rules, state);
        }
    }

    /// Adds the rule of `schema`. It takes over from its first window that starts after `reached` and
    /// leaves the open windows whole.
    pub fn add(
        rules: &mut Vec<Self>,
        (schema, settings): (&StateSchema, &mut Settings),
        reached: Option<i64>,
        state: &mut State,
    ) -> Result<(), String> {
        let last = rules.last().map_or(Slot::default(), Self::slot);
        let number = rules.last().map_or(0, |rule| rule.number + 1);
        let mut rule = Self { number, ..Self::of(schema, settings) };
        if rules.iter().any(|earlier| earlier.slot() == rule.slot()) {
            return Err(format!("it still has windows from {} changes of size ago", Slot::COUNT));
        }
        if settings.measure == Measure::Count {
            let (mut before, mut closed) = (last.time(CLOSED), rule.slot().time(CLOSED));
            before.load(state);
            closed.advance_to(before.get());
            closed.save(state);
        } else {
            let reached = reached.map(|time| time.clamp(-TIME_LIMIT, TIME_LIMIT));
            let active =
                rules.iter().rposition(|it| reached.is_some_and(|at| it.span.contains(&at)));
            let open = active.and_then(|index| rules[index].settings(schema)).zip(reached);
            let free_from = open.map(|(mut old, at)| old.first_start_from(at + 1)).or(reached);
            rule.span.start = free_from.map_or(MIN_TIME, |from| settings.first_start_from(from));
            for (index, Self { span, .. }) in rules.iter_mut().enumerate() {
                span.end = match active {
                    Some(active) if index < active => span.end,
                    Some(active) if index == active => rule.span.start,
                    _ => span.start,
                };
            }
        }
        rules.push(rule);
        Self::save_all(rules, state);
        Ok(())
    }
}

fn has_keys(slot: Slot, state: &mut State) -> bool {
    let (prefix, mut has_any) = (State::schedule_prefix(slot.windows()), false);
    for group in state.key_group_range() {
        if !has_any {
            state.scan_builtin_records(group, prefix..=prefix, |_, _, _| has_any = true);
        }
    }
    has_any
}

impl Rules {
    /// `emits` are the fields of the output rows.
    pub fn new(schema: StateSchema, emits: Vec<Field>) -> Option<Self> {
        let current = WindowStore::new(Settings { emits, ..Settings::of_schema(&schema)? });
        Some(Self {
            schema,
            current,
            earlier: Vec::new(),
            settled_from: i64::MIN,
            stored: Vec::new(),
        })
    }

    pub fn load(&mut self, state: &mut State) {
        self.stored = Rule::stored(state);
        if !self.stored.is_empty() {
            // The key groups may have come from tasks that had dropped different rules.
            Rule::save_all(&self.stored, state);
            let Settings { ref emits, log_stream, .. } = self.current.settings;
            let settings = self.stored.iter().filter_map(|rule| rule.settings(&self.schema));
            let stores = settings
                .map(|it| WindowStore::new(Settings { emits: emits.clone(), log_stream, ..it }));
            self.earlier = stores.collect();
            match self.earlier.pop().filter(|_| self.earlier.len() + 1 == self.stored.len()) {
                Some(current) => self.current = current,
                None => state.report_malformed("a rule of its windows cannot be read"),
            }
            self.note_spans();
        }
        self.stores().for_each(|store| store.start(state));
    }

    /// Oldest first.
    pub fn stores(&mut self) -> impl Iterator<Item = &mut WindowStore> {
        self.earlier.iter_mut().chain([&mut self.current])
    }

    /// Lets the oldest rule take tuples of any earlier time, because the watermark has gone back.
    pub fn reopen_past(&mut self, state: &mut State) {
        let Some(oldest) = self.stored.first_mut() else { return };
        oldest.span.start = MIN_TIME;
        self.earlier.first_mut().unwrap_or(&mut self.current).settings.limit_to(&oldest.span);
        Rule::save_all(&self.stored, state);
        self.note_spans();
    }

    fn note_spans(&mut self) {
        let ends = self.earlier.iter().map(|store| store.settings.instants.end);
        self.settled_from = ends.fold(self.current.settings.instants.start, i64::max);
    }
}

impl StateInspector for Rules {
    fn start(&mut self, state: &mut State) {
        self.load(state);
    }

    fn key(&mut self, state: &mut State, key: &[u8]) -> Vec<(String, Value)> {
        let windows =
            Vec::from_iter(self.stores().flat_map(|store| store.open_windows(state, key)));
        Vec::from_iter((!windows.is_empty()).then(|| ("windows".into(), Value::List(windows))))
    }
}
