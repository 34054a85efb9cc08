//! What a [`KeyedProcessFunction`] does with a schema: it compares two, and shows the state of one.

use gale_operator::{Evolution, StateInspector, StateSchema};
use gale_state::State;
use gale_tuple::Value;

use super::KeyedProcessFunction;
use crate::builtin::{StateReader, UNREADABLE_SCHEMA};

pub const fn state_reader<F: KeyedProcessFunction>() -> StateReader {
    StateReader { evolve: evolve::<F>, inspector: inspector::<F> }
}

pub fn evolve<F: KeyedProcessFunction>(
    old: &StateSchema,
    new: &StateSchema,
) -> Result<Evolution, String> {
    let (old, new) = F::of_state(old).zip(F::of_state(new)).ok_or(UNREADABLE_SCHEMA)?;
    let mut kinds = old.config().kinds.iter().zip(&new.config().kinds);
    if kinds.any(|(old, new)| old.has_deletes() != new.has_deletes()) {
        return Err(
            "it keeps an input whose rows change otherwise than one that only appends".into()
        );
    }
    match old.config().domain == new.config().domain {
        true => new.evolution(&old),
        false => Err("its entries were timed by another clock".into()),
    }
}

pub fn inspector<F: KeyedProcessFunction>(schema: &StateSchema) -> Option<Box<dyn StateInspector>> {
    Some(Box::new(Inspector(F::of_state(schema)?)))
}

struct Inspector<F>(F);

impl<F: KeyedProcessFunction> StateInspector for Inspector<F> {
    fn start(&mut self, state: &mut State) {
        self.0.upgrade(state);
    }

    fn key(&mut self, state: &mut State, key: &[u8]) -> Vec<(String, Value)> {
        let lists = self.0.show(state, key);
        let has_any = lists.iter().any(|(_, items)| !items.is_empty());
        let lists = lists.into_iter().filter(|_| has_any);
        lists.map(|(name, items)| (name.into(), Value::List(items))).collect()
    }
}
