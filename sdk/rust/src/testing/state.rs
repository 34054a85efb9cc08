//! Keeps a tested bolt's state in memory, and answers it as Gale would.
#![cfg_attr(target_arch = "wasm32", allow(dead_code))]

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gale_tuple::abi::{
    Action, Input, NO_KEY, NOT_OPEN, NOT_SHARING, NOT_STATEFUL, Outcome, Setup, StateOp, Step,
    Stream,
};
use gale_tuple::{EncodeRow, Field, Reader, Row, decimal};

use crate::runtime::Reply;
use crate::{Time, Value};

thread_local! {
    static LENT: RefCell<Store> = RefCell::default();
}

#[derive(Clone, Debug, Default)]
pub enum Scope {
    Keyed(Vec<usize>),
    Shared,
    #[default]
    Unkeyed,
}

/// An encoded key, or none for shared state; a sort of cell; and its name.
type Address = (Option<Vec<u8>>, Sort, String);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sort {
    Value,
    List,
    Map,
}

#[derive(Clone, Default)]
struct Cell {
    /// Only a map's have names.
    items: Vec<(String, Value)>,
    /// Microseconds.
    left: Option<i64>,
}

#[derive(Clone, Default)]
pub struct Store {
    /// Empty unless the bolt is stateful.
    scopes: Vec<Scope>,
    pub is_open: bool,
    cells: BTreeMap<Address, Cell>,
    /// The microseconds that each has left.
    timers: BTreeMap<(Time, Vec<u8>), i64>,
    event_timers: BTreeSet<(Time, Vec<u8>)>,
    key: Option<Vec<u8>>,
    is_sharing: bool,
}

impl Store {
    /// Adds the input of timers to a stateful bolt.
    pub fn new(setup: &mut Setup, mut scopes: Vec<Scope>) -> Self {
        if !setup.is_stateful {
            return Self::default();
        }
        let key = setup.inputs.iter().zip(&scopes).find_map(|(input, scope)| match scope {
            Scope::Keyed(by) => Some(by.iter().map(|place| input.fields[*place].clone()).collect()),
            _ => None,
        });
        let mut fields: Vec<Field> = key.unwrap_or_default();
        scopes.push(Scope::Keyed((0..fields.len()).collect()));
        fields.extend(["due", "is_event_time"].map(Field::any));
        setup.inputs.push(Input {
            source: "timers".into(),
            stream: Stream::DEFAULT.into(),
            fields,
        });
        Self { scopes, ..Self::default() }
    }

    pub fn lend<T>(&mut self, call: impl FnOnce() -> T) -> T {
        LENT.set(std::mem::take(self));
        let result = call();
        *self = LENT.take();
        result
    }

    /// Makes the call for one row, and keeps what it did unless it failed.
    pub fn transact(
        &mut self,
        input: usize,
        row: &[u8],
        call: impl FnOnce(Vec<u8>) -> Reply,
    ) -> Reply {
        let (before, row) =
            (self.clone(), Row(row).values().expect("the row has just been written"));
        self.is_sharing = matches!(self.scopes[input], Scope::Shared);
        if let Scope::Keyed(by) = &self.scopes[input] {
            self.key = Some(encoded(Vec::from_iter(by.iter().map(|place| as_key(&row[*place])))));
        }
        let own = self
            .cells
            .iter()
            .filter(|((key, sort, _), _)| *key == self.key && *sort == Sort::Value);
        let values: Vec<Value> = own
            .flat_map(|((.., name), cell)| [name.as_str().into(), cell.items[0].1.clone()])
            .collect();
        let lists =
            [encoded([if self.key.is_some() { 0 } else { -1 }]), encoded([values])].concat();

        let reply = self.lend(|| call(lists));
        let mut actions = Reader::new(&reply.actions);
        while let Ok(step) = Step::read(&mut actions) {
            match step {
                Step::Action(Action::Fail(..) | Action::Reject(..))
                | Step::Outcome(Outcome::Retry { .. }) => *self = before.clone(),
                Step::Action(Action::Values(list)) => {
                    for write in
                        Row(&list).values().expect("the SDK writes valid replies").chunks(4)
                    {
                        self.use_cell(StateOp::Set, self.key.clone(), &write[1..]);
                    }
                }
                _ => {}
            }
        }
        (self.key, self.is_sharing) = (None, false);
        reply
    }

    /// Gives the row of the first timer in event time, if the watermark has reached it.
    pub fn take_event_timer(&mut self, watermark: Time) -> Option<Vec<Value>> {
        self.event_timers.first().filter(|(due, _)| *due <= watermark)?;
        self.event_timers.pop_first().map(|(due, key)| timer_row(&key, due, true))
    }

    /// Gives the row of each timer that has come due.
    pub fn elapse(&mut self, time: Duration) -> Vec<Vec<Value>> {
        let micros = time.as_micros().try_into().unwrap_or(i64::MAX);
        let lasts = |left: &mut i64| {
            *left = left.saturating_sub(micros);
            *left > 0
        };
        self.cells.retain(|_, cell| cell.left.as_mut().is_none_or(lasts));
        let mut rows = Vec::new();
        self.timers.retain(|(due, key), left| {
            let waits = lasts(left);
            rows.extend((!waits).then(|| timer_row(key, *due, false)));
            waits
        });
        rows
    }

    fn carry_out(&mut self, request: &[Value]) -> Result<Value, &'static str> {
        let op = request[0].as_int().and_then(|code| StateOp::from_code(code as usize));
        let (op, is_shared) = (op.ok_or("unknown request")?, request[2] == Value::Bool(true));
        match () {
            () if self.scopes.is_empty() => return Err(NOT_STATEFUL),
            () if !self.is_open => return Err(NOT_OPEN),
            () if is_shared && op.is_change() && !self.is_sharing => return Err(NOT_SHARING),
            () if !is_shared && self.key.is_none() => return Err(NO_KEY),
            () => {}
        }
        let key = self.key.clone().filter(|_| !is_shared);
        match (op, key, &request[3..]) {
            (StateOp::Key, Some(key), _) => {
                return Ok(Value::List(Row(&key).values().unwrap_or_default()));
            }
            (StateOp::SetTimer, Some(key), [Value::Time(due)]) => {
                self.timers.entry((*due, key)).or_insert(due.0.saturating_sub(Time::now().0));
            }
            (StateOp::CancelTimer, Some(key), [Value::Time(due)]) => {
                self.timers.remove(&(*due, key));
            }
            (StateOp::SetTimer, Some(key), [Value::Time(due), _]) => {
                self.event_timers.insert((*due, key));
            }
            (StateOp::CancelTimer, Some(key), [Value::Time(due), _]) => {
                self.event_timers.remove(&(*due, key));
            }
            (StateOp::Key | StateOp::SetTimer | StateOp::CancelTimer, ..) => {
                return Err("shared state has no key and no timers");
            }
            (op, key, arguments) => return Ok(self.use_cell(op, key, arguments)),
        }
        Ok(Value::Null)
    }

    fn use_cell(&mut self, op: StateOp, key: Option<Vec<u8>>, arguments: &[Value]) -> Value {
        use StateOp::*;
        let sort = match op {
            Get | Set => Sort::Value,
            ListLength | ListRead | ListAppend | ListDropFirst | ListClear => Sort::List,
            _ => Sort::Map,
        };
        let address = (key, sort, arguments[0].as_str().unwrap_or_default().to_owned());
        let Cell { mut items, mut left } = self.cells.remove(&address).unwrap_or_default();
        let entry = if sort == Sort::Map { arguments.get(1).and_then(Value::as_str) } else { None };
        let found = items.iter().position(|(name, _)| name == entry.unwrap_or_default());
        let count = arguments.get(1).and_then(Value::as_int).unwrap_or(0) as usize;
        let mut result = Value::Null;
        match (op, arguments) {
            (Get | MapGet, _) => result = found.map(|at| items[at].1.clone()).into(),
            (ListLength | MapLength, _) => result = Value::Int(items.len() as i64),
            (ListRead, _) => {
                result = Value::List(items.iter().skip(count).map(|(_, it)| it.clone()).collect())
            }
            (MapRead, _) => {
                let pairs = items
                    .iter()
                    .skip(count)
                    .flat_map(|(name, it)| [name.as_str().into(), it.clone()]);
                result = Value::List(pairs.collect());
            }
            (Set | MapPut, [.., Value::Null, _]) => drop(found.map(|at| items.swap_remove(at))),
            (Set | MapPut | ListAppend, [.., value, lifetime]) => {
                match found.filter(|_| op != ListAppend) {
                    Some(at) => items[at].1 = value.clone(),
                    None => items.push((entry.unwrap_or_default().into(), value.clone())),
                }
                left = lifetime.as_int();
            }
            (ListDropFirst, _) => drop(items.drain(..count.min(items.len()))),
            _ => items.clear(),
        }
        if !items.is_empty() {
            self.cells.insert(address, Cell { items, left });
        }
        result
    }
}

pub fn answer(request: &[u8]) -> Vec<u8> {
    let request = Row(request).values().expect("the SDK writes valid requests");
    match LENT.with_borrow_mut(|store| store.carry_out(&request)) {
        Ok(result) => encoded((0, result)),
        Err(error) => encoded((1, error)),
    }
}

fn encoded(row: impl EncodeRow) -> Vec<u8> {
    let mut bytes = Vec::new();
    row.encode_row(&mut bytes);
    bytes
}

fn timer_row(key: &[u8], due: Time, is_event_time: bool) -> Vec<Value> {
    [Row(key).values().unwrap_or_default(), vec![due.into(), is_event_time.into()]].concat()
}

/// Decimals of one value are one key, whatever their scales.
fn as_key(value: &Value) -> Value {
    let Value::Decimal(number) = value else { return value.clone() };
    let shortest =
        || decimal::canonical(number.as_str()).parse().map_or(Value::Null, Value::Decimal);
    decimal::as_int(number.as_str()).map_or_else(shortest, Value::Int)
}
