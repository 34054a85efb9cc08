//! Rows on the default stream, from a run of methods, that one action will cover.

use std::mem;

use gale_tuple::abi::{Anchors, Emit, InputId, Offspring};

/// It has children of inputs, or roots, but never both.
#[derive(Default)]
pub struct Uncovered {
    children: Offspring,
    roots: u32,
}

impl Uncovered {
    /// Says whether they can go on from the rows before. If not, nothing has changed.
    #[inline(always)]
    pub fn add_roots(&mut self, rows: u32) -> bool {
        let can = self.children.counts.is_empty();
        self.roots += if can { rows } else { 0 };
        can
    }

    /// The same, for one of [`Offspring::counts`].
    #[inline(always)]
    pub fn add_children(&mut self, input: InputId, count: u8) -> bool {
        let Offspring { first, counts, .. } = &mut self.children;
        if counts.is_empty() {
            if count == 0 {
                return true;
            }
            *first = input;
        }
        let can = self.roots == 0 && input.0 == first.0 + counts.len() as u64;
        if can {
            counts.push(count);
        }
        can
    }

    /// Writes their action, and says whether there was one.
    pub fn cover(&mut self, actions: &mut Vec<u8>) -> bool {
        if self.roots > 0 {
            let count = mem::take(&mut self.roots);
            Emit { stream: 0, count, anchors: Anchors::None, task: None }.write(actions);
            return true;
        }
        let has_children = !self.children.counts.is_empty();
        if has_children {
            self.children.write(actions);
            self.children.counts.clear();
        }
        has_children
    }
}

#[cfg(test)]
mod tests {
    use gale_tuple::abi::{Action, Event, Input, Run, Setup, Step, Stream};
    use gale_tuple::{EncodeRow, Field, Reader};

    use super::*;
    use crate::runtime::{Running, Task};
    use crate::{Bolt, Error, Output, Result, Tuple};

    /// Each letter of a tuple is one thing to do.
    #[derive(Default)]
    struct Obey;

    impl Bolt for Obey {
        fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
            tuple.get::<&str>(0)?.chars().try_for_each(|order| match order {
                'i' => out.emit(tuple),
                'r' => out.emit(("row",)),
                'm' => (0..255).try_for_each(|_| out.emit(("row",))),
                's' => out.to("side").emit(("side",)),
                _ => Err(Error::fail("told to")),
            })
        }
    }

    /// Each input's number, with each text that it emitted or the news that it failed.
    fn call(orders: [&str; 3]) -> Vec<(u64, String)> {
        let fields = vec![Field::any("text")];
        let streams = ["default", "side"].map(|name| Stream::new(name, fields.clone())).into();
        let setup = Setup {
            inputs: vec![Input { fields, ..Input::default() }],
            streams,
            ..Setup::default()
        };
        let (mut rows, mut found) = (Vec::new(), Vec::new());
        orders.iter().for_each(|order| (order,).encode_row(&mut rows));
        let event = Event::Process { first: InputId(0), runs: vec![Run { input: 0, count: 3 }] };
        let reply = Running::<Obey>::bolt(setup).unwrap().call(event, &rows);
        let (mut actions, mut rows) = (Reader::new(&reply.actions), Reader::new(&reply.rows));
        let mut texts = |count| {
            Vec::from_iter((0..count).map(|_| rows.read::<Vec<String>>().unwrap().remove(0)))
        };
        while let Step::Action(action) = Step::read(&mut actions).unwrap() {
            let mut add = |id: InputId, texts: Vec<String>| {
                found.extend(texts.into_iter().map(|it| (id.0, it)))
            };
            match action {
                Action::Emit(emit) => add(emit.anchors.inputs()[0], texts(emit.count)),
                Action::Fail(id, _) => add(id, vec!["failed".into()]),
                Action::Offspring(offspring) => {
                    for (id, &count) in (offspring.first.0..).zip(&offspring.counts) {
                        match count {
                            Offspring::ITSELF => add(InputId(id), vec![orders[id as usize].into()]),
                            count => add(InputId(id), texts(count.into())),
                        }
                    }
                }
                other => panic!("{other:?}"),
            }
        }
        assert!(rows.rest().is_empty());
        found
    }

    #[test]
    fn each_input_has_its_own_rows_in_order_whatever_its_neighbours_do() {
        const ORDERS: [&str; 14] =
            ["", "i", "r", "m", "ii", "ir", "ri", "is", "si", "rsr", "f", "if", "isf", "rsf"];
        let wanted = |(id, orders): (u64, &'static str)| {
            let texts = orders.chars().flat_map(move |order| match order {
                'i' => vec![orders],
                'r' => vec!["row"],
                'm' => vec!["row"; 255],
                _ => vec!["side"],
            });
            let texts = if orders.ends_with('f') { vec!["failed"] } else { texts.collect() };
            texts.into_iter().map(move |text| (id, text.to_owned()))
        };
        for number in 0..ORDERS.len().pow(3) {
            let orders =
                [0, 1, 2].map(|place| ORDERS[number / ORDERS.len().pow(place) % ORDERS.len()]);
            assert_eq!(
                call(orders),
                Vec::from_iter((0..).zip(orders).flat_map(wanted)),
                "{orders:?}"
            );
        }
    }
}
