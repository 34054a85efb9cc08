//! The `dedupe` bolt. Its state is the time of each tuple that it has let through, by key.

use gale_operator::{
    Bolt, Evolution, Fault, OpenContext, Options, Output, Problem, Stamp, StateSchema,
};
use gale_state::State;
use gale_tuple::abi::Anchors;
use gale_tuple::{Field, Row, Time, Value};

use crate::builtin::{BoltContext, BuiltinBolt, StateDescriptor, StateReader};
use crate::keyed_process::{
    self, ExpiringMap, KeyedProcessConfig, KeyedProcessFunction, KeyedTuple, Place,
};
use crate::time::TimeDomain;
use crate::time::duration::{in_words, micros, seconds};

pub struct Dedupe {
    within: i64,
    config: KeyedProcessConfig,
    fields: Vec<Field>,
    passed: ExpiringMap,
}

impl BuiltinBolt for Dedupe {
    const NAME: &'static str = "dedupe";
    const STATE: StateReader = keyed_process::state_reader::<Self>();

    fn read(options: &mut Options<'_>, context: &BoltContext<'_>) -> Option<Self> {
        if context.keys.iter().any(Vec::is_empty) {
            let help =
                "read with `grouping: fields`, and name under `by` what makes two tuples the same";
            options.add(Problem::at(&["inputs"], "`dedupe` needs a key", help));
        }
        options.require("within");
        let (within, domain) = (
            options.typed("within", "a time such as `10m`", micros),
            TimeDomain::read(options).unwrap_or(TimeDomain::Event),
        );
        let (config, fields) =
            (KeyedProcessConfig::read(options, domain, context), context.fields(options));
        Some(Self { within: within?, config, fields, passed: ExpiringMap::new(1, within?) })
    }

    fn emits(&self) -> &[Field] {
        &self.fields
    }

    fn state_descriptor(&self) -> Option<StateDescriptor> {
        let shape = format!("dedupe within {}", seconds(self.within));
        Some(self.config.state_descriptor(shape, ", or write `time: arrival`"))
    }

    fn open(self, opening: &OpenContext) -> Result<Box<dyn Bolt>, Fault> {
        self.config.clone().open(self, opening)
    }
}

impl Dedupe {
    /// The time of the latest tuple that was let through, and of which a tuple at `time` would be a
    /// duplicate.
    fn original_time(&mut self, state: &mut State, key: &[u8], time: i64) -> Option<i64> {
        let (near, mut latest) = (time - self.within + 1..=time + self.within - 1, None);
        self.passed.visit(state, key, near, |place, _| {
            latest = Some(place.time);
            false
        });
        latest
    }
}

impl KeyedProcessFunction for Dedupe {
    fn of_state(schema: &StateSchema) -> Option<Self> {
        Self::of_schema(schema)
    }

    fn config(&self) -> &KeyedProcessConfig {
        &self.config
    }

    fn process_tuple(
        &mut self,
        state: &mut State,
        KeyedTuple { id, row, key, stamp, .. }: KeyedTuple<'_>,
        out: &mut Output,
    ) {
        if self.original_time(state, key, stamp.time).is_some() {
            return;
        }
        out.emit(0, Anchors::One(id), Row(row));
        // Tuples whose key fields are all null are not duplicates of each other.
        let ends_in_null = key.last() == Some(&0xc0);
        if !ends_in_null
            || Row(key).values().is_ok_and(|all| all.iter().any(|it| *it != Value::Null))
        {
            self.passed.put(state, key, &Place::at(stamp.time), &[]);
        }
    }

    /// A redelivery is often behind the watermark, and is a duplicate all the same.
    fn is_redundant(&mut self, state: &mut State, key: &[u8], stamp: Stamp) -> bool {
        self.original_time(state, key, stamp.time)
            .is_some_and(|original_time| original_time + self.within > stamp.watermark)
    }

    fn max_delay(&self) -> i64 {
        self.within
    }

    fn next_due(&self, state: &mut State) -> Option<i64> {
        self.passed.next_due(state)
    }

    fn fire_next(&mut self, state: &mut State, _: &mut Output) {
        self.passed.take_next(state, &mut Vec::new());
    }

    fn fires_at_end_of_input(&self) -> bool {
        false
    }

    fn upgrade(&mut self, state: &mut State) {
        self.passed.upgrade_places(state);
    }

    fn evolution(&self, old: &Self) -> Result<Evolution, String> {
        let kept = format!("the keys that it remembers, now for {}", in_words(self.within));
        let kept = Vec::from_iter((self.within != old.within).then_some(kept));
        Ok(Evolution { kept, ..Evolution::default() })
    }

    fn migrate(&mut self, _: &Self, _: &mut State) -> Result<bool, String> {
        Ok(false)
    }

    fn show(&mut self, state: &mut State, key: &[u8]) -> Vec<(&'static str, Vec<Value>)> {
        let passed = self.passed.values(state, key).into_iter();
        vec![("passed", passed.map(|(place, _)| Time(place.time).into()).collect())]
    }
}
