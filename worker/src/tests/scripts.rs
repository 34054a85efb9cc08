//! What simulated spouts and bolts do.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use gale_operator::{Fault, Next, Output};
use gale_tuple::Row;
use gale_tuple::abi::{Anchors, InputId};

use crate::flow::{BoltCall, SpoutCall};

/// One call, as a script sees it.
#[derive(Default)]
pub struct Turn {
    /// The time since the simulation began.
    pub now: Duration,
    pub out: Output,
    pub took: Duration,
}

type SpoutScript = dyn FnMut(&SpoutCall, &mut Turn) -> Result<Option<Next>, Fault>;
type BoltScript = dyn FnMut(&BoltCall, &mut Turn) -> Result<(), Fault>;

pub enum Script {
    Spout(Box<SpoutScript>),
    Bolt(Box<BoltScript>),
}

/// What scripts saw, for a test to read afterwards.
pub type Shared<T> = Rc<RefCell<T>>;

/// Emits the numbers below `count` as fast as it is asked, and then says `last`.
pub fn numbers_then(count: i64, last: Next) -> Script {
    let mut left = 0..count;
    Script::Spout(Box::new(move |call, turn| {
        let SpoutCall::Next { max } = call else { return Ok(None) };
        left.by_ref().take(*max).for_each(|n| turn.out.emit(0, Anchors::Tagged(n), (n,)));
        Ok(Some(if left.is_empty() { last } else { Next::More }))
    }))
}

pub fn numbers(count: i64) -> Script {
    numbers_then(count, Next::Ended)
}

pub fn endless() -> Script {
    numbers(i64::MAX)
}

/// A bolt that does something with each tuple. A fault ends the call at that tuple.
pub fn try_each(
    mut process: impl FnMut(InputId, Row<'_>, &mut Turn) -> Result<(), Fault> + 'static,
) -> Script {
    Script::Bolt(Box::new(move |call, turn| {
        let BoltCall::Process(slice) = call else { return Ok(()) };
        for (taken, (id, _, row)) in slice.inputs(0).iter().enumerate() {
            process(id, row, turn).inspect_err(|_| turn.out.taken = Some(taken))?;
        }
        Ok(())
    }))
}

pub fn each(mut process: impl FnMut(InputId, Row<'_>, &mut Turn) + 'static) -> Script {
    try_each(move |id, row, turn| {
        process(id, row, turn);
        Ok(())
    })
}

/// Passes each tuple on, after `cost`.
pub fn pass(cost: Duration) -> Script {
    each(move |id, row, turn| {
        turn.took += cost;
        turn.out.emit(0, Anchors::One(id), row);
    })
}

pub fn collect(seen: &Shared<Vec<i64>>) -> Script {
    let seen = seen.clone();
    each(move |_, row, _| seen.borrow_mut().push(number(row)))
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Letter {
    pub n: i64,
    pub component: String,
    pub reason: String,
    pub attempts: i64,
}

pub fn letter(n: i64, component: &str, reason: &str, attempts: i64) -> Letter {
    Letter { n, component: component.into(), reason: reason.into(), attempts }
}

pub fn collect_letters(seen: &Shared<Vec<Letter>>) -> Script {
    let seen = seen.clone();
    each(move |_, row, _| {
        let n = row.values().unwrap()[6].get("n").unwrap().as_int().unwrap();
        let found = letter(n, row.get(0).unwrap(), row.get(1).unwrap(), row.get(3).unwrap());
        seen.borrow_mut().push(found);
    })
}

pub fn number(row: Row<'_>) -> i64 {
    row.get(0).unwrap()
}

pub fn sorted<T: Clone + Ord>(seen: &Shared<Vec<T>>) -> Vec<T> {
    let mut all = seen.borrow().clone();
    all.sort_unstable();
    all
}
