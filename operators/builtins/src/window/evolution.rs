//! Carries open windows over to changed options: other aggregates, other fields or another size.

use gale_operator::{Evolution, Restored, StateSchema, listed};
use gale_state::State;
use gale_tuple::{DecodeError, Encode, Field, Reader, Value};

use super::assigner::WindowAssigner;
use super::key_windows::Slice;
use super::reorder::ReorderBuffer;
use super::rules::Rule;
use super::settings::{Measure, Settings};
use super::slot::LATEST_CLOSED_END;
use super::upgrade::upgrade;
use super::{runs, stored};
use crate::aggregate::{Accumulator, Aggregate, Function};
use crate::builtin::UNREADABLE_SCHEMA;
use crate::inputs::{common_fields, names};

pub struct Change {
    old: Settings,
    new: Settings,
    /// For each new aggregate, the index of the old one that has its function and its field.
    sources: Vec<Option<usize>>,
    /// The input's new fields, if they differ and some aggregate collects whole tuples.
    new_fields: Option<Vec<Field>>,
}

impl Change {
    pub fn between(old_schema: &StateSchema, new_schema: &StateSchema) -> Result<Self, String> {
        let [old, new] = [old_schema, new_schema].map(Settings::of_schema);
        let (old, new) = old.zip(new).ok_or(UNREADABLE_SCHEMA)?;
        let is_session = |it: &Settings| matches!(it.assigner, WindowAssigner::Session { .. });
        let (was, now) = (old.rule_shape(), new.rule_shape());
        if old.measure != new.measure || is_session(&old) != is_session(&new) {
            return Err(format!("its windows are of another kind: [{was}], and not [{now}]"));
        }
        if old.is_all() && was != now {
            return Err("its windows of `size: all` would never end".into());
        }
        let source = |(index, aggregate): (usize, &Aggregate)| {
            let is_same =
                |at: &usize| old.aggregates.get(*at).is_some_and(|it| it.is_same_as(aggregate));
            let found = [index].into_iter().chain(0..old.aggregates.len()).find(is_same);
            found
                .iter()
                .try_for_each(|at| aggregate.check_successor_of(&old.aggregates[*at]))
                .map(|()| found)
        };
        let sources = new.aggregates.iter().enumerate().map(source).collect::<Result<_, _>>()?;
        let [before, fields] = [old_schema, new_schema].map(|it| common_fields(&it.inputs));
        let differ =
            new.aggregates.iter().any(collects_tuples) && names(&before).ne(names(&fields));
        Ok(Self { old, new, sources, new_fields: differ.then_some(fields) })
    }

    pub fn describe(&self) -> Evolution {
        let mut evolution = Evolution::default();
        let named = |is_kept: bool| {
            let all = self.new.names.iter().zip(&self.sources);
            Vec::from_iter(all.filter(|(_, it)| it.is_some() == is_kept).map(|(name, _)| name))
        };
        let (kept, added) = (named(true), named(false));
        if self.changes_aggregates() && !kept.is_empty() {
            evolution.kept.push(format!("{} of the open windows", listed(&kept, "and")));
        }
        if self.old.rule_shape() != self.new.rule_shape() {
            let rule = self.old.rule_shape();
            evolution.kept.push(format!("the open windows, which end by the old rule ({rule})"));
        }
        if !added.is_empty() {
            let names = listed(&added, "and");
            evolution.starts_empty.push(format!("{names}, null in the windows that are open"));
        }
        evolution
    }

    fn changes_aggregates(&self) -> bool {
        self.new_fields.is_some()
            || self.sources.iter().copied().ne((0..self.old.aggregates.len()).map(Some))
    }

    /// Brings the state of a task from `restored` to `schema`.
    pub fn apply(
        mut self,
        restored: &Restored,
        schema: &StateSchema,
        waiting: &mut ReorderBuffer,
        state: &mut State,
    ) -> Result<(), String> {
        let (passed, reached) = match self.old.measure {
            Measure::Arrival => (Some(restored.wall_time), Some(restored.wall_time)),
            _ => (restored.watermark, restored.watermark.max(restored.event_time)),
        };
        let is_new_rule = matches!(self.new.assigner, WindowAssigner::Sliding { .. })
            && self.old.rule_shape() != self.new.rule_shape();
        if is_new_rule || self.changes_aggregates() {
            let mut latest_closed_end = self.old.slot.time(LATEST_CLOSED_END);
            latest_closed_end.load(state);
            upgrade(&self.old, state, &mut latest_closed_end);
            latest_closed_end.save(state);
            waiting.upgrade(state);
        }
        // Only a scan can tell that a rule of count windows is finished, which is too slow for each start.
        let passed = match self.old.measure {
            Measure::Count => is_new_rule.then_some(i64::MAX),
            _ => passed,
        };
        let mut rules = Rule::all(&restored.schema, &self.old, state);
        Rule::drop_finished(&mut rules, &restored.schema, passed.unwrap_or(i64::MIN), state);
        if self.changes_aggregates() {
            for rule in &rules {
                let settings = rule.settings(&restored.schema).zip(rule.settings(schema));
                let (old, new) = settings.ok_or(UNREADABLE_SCHEMA)?;
                self.rewrite_windows(&old, &new, state);
            }
            waiting.remap(state, self.old.aggregates.len(), &self.sources, |index, argument| {
                self.with_new_fields(index, argument)
            });
        }
        match is_new_rule {
            true => Rule::add(&mut rules, (schema, &mut self.new), reached, state),
            false => Ok(()),
        }
    }

    fn rewrite_windows(&self, old: &Settings, new: &Settings, state: &mut State) {
        let (prefix, mut value) = (State::schedule_prefix(old.slot.windows()), Vec::new());
        for group in state.key_group_range() {
            state.scan_builtin_records(group, prefix..=prefix, |state, name, _| {
                self.rewrite_key(&name[1..], (old, new), state, &mut value)
                    .unwrap_or_else(|error| state.report_malformed(error));
            });
        }
    }

    fn rewrite_key(
        &self,
        key: &[u8],
        (old, new): (&Settings, &Settings),
        state: &mut State,
        value: &mut Vec<u8>,
    ) -> Result<(), DecodeError> {
        let mut windows = stored::load(key, old, state)?;
        for (start, slice) in &mut windows.slices {
            runs::remap(key, &slice.runs, (old, new), &self.sources, state);
            let accumulators = self.sources.iter().enumerate().map(|(index, source)| {
                let mut kept =
                    source.map_or(Accumulator::Unknown, |it| slice.accumulators[it].clone());
                kept.change_items(|item| self.with_new_fields(index, item));
                kept
            });
            *slice = Slice {
                accumulators: accumulators.collect(),
                is_changed: true,
                runs: std::mem::take(&mut slice.runs),
                ..*slice
            };
            if !old.reports_on_ticks() {
                windows.unreported.insert(*start);
            }
        }
        windows.note_change(i64::MIN);
        stored::save(&mut windows, new, state, value);
        Ok(())
    }

    /// A value that aggregate `index` has kept. If it is a whole tuple, it gets the input's new fields.
    fn with_new_fields(&self, index: usize, item: &[u8]) -> Vec<u8> {
        let fields =
            self.new_fields.as_ref().filter(|_| collects_tuples(&self.new.aggregates[index]));
        let Some(fields) = fields else { return item.into() };
        let (tuple, mut item) = (Reader::new(item).read::<Value>().unwrap_or_default(), Vec::new());
        Value::map(names(fields).map(|name| (name, tuple.get(name).cloned().unwrap_or_default())))
            .encode(&mut item);
        item
    }
}

fn collects_tuples(aggregate: &Aggregate) -> bool {
    aggregate.function == Function::Collect && aggregate.field.is_none()
}
