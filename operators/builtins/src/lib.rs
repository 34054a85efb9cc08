//! Built-in spouts and bolts that do no I/O.

mod aggregate;
mod builtin;
mod dedupe;
mod emit;
mod field_mapping;
mod flatten;
mod inputs;
mod join;
mod keyed_process;
mod over;
mod pattern;
mod rate;
mod sample;
mod select;
mod storm_examples;
mod table;
mod time;
mod window;

use gale_operator::{Catalogue, Role};

use self::builtin::{BuiltinBolt, BuiltinKind};

pub fn register(catalogue: &mut Catalogue) {
    fn add<B: BuiltinBolt>(catalogue: &mut Catalogue) {
        catalogue.add(Role::Bolt, B::NAME, BuiltinKind::<B>::default());
    }
    add::<dedupe::Dedupe>(catalogue);
    add::<flatten::Flatten>(catalogue);
    add::<join::Join>(catalogue);
    add::<over::Over>(catalogue);
    add::<pattern::Pattern>(catalogue);
    add::<sample::Sample>(catalogue);
    add::<select::Select>(catalogue);
    add::<table::GroupAggregate>(catalogue);
    add::<table::Top>(catalogue);
    add::<table::Materialize>(catalogue);
    add::<table::Normalize>(catalogue);
    add::<table::StreamLookup>(catalogue);
    catalogue.add(Role::Bolt, "window", window::WindowKind);
    catalogue.add(Role::Spout, "rate", rate::RateKind);
    catalogue.add(Role::Spout, "test-words", storm_examples::TestWordsKind);
    catalogue.add(Role::Bolt, "test-word-counter", storm_examples::TestWordCounterKind);
}
