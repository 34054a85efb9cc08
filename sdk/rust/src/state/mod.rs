//! What Gale keeps for a `stateful` bolt, through crashes, rebalances and new code.
//!
//! ```
//! use gale_sdk::{Bolt, Context, Output, Result, State, Tuple};
//!
//! #[derive(Default)]
//! struct Count {
//!     state: State,
//! }
//!
//! impl Bolt for Count {
//!     fn open(&mut self, context: &Context) -> Result {
//!         self.state = context.state();
//!         Ok(())
//!     }
//!
//!     fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
//!         let seen = self.state.value("seen");
//!         let count: i64 = seen.get()?.unwrap_or(0) + 1;
//!         seen.set(count)?;
//!         out.emit((tuple.get::<&str>("word")?, count))
//!     }
//! }
//! ```

pub(crate) mod call;

use std::time::Duration;

use gale_tuple::abi::StateOp;
use gale_tuple::{DecodeError, EncodeRow, Reader};

use crate::{Decode, Encode, Error, Result, Time, Value};

/// The state of whichever key is being processed, which is also the default, or the state that
/// all tasks share. It holds nothing itself. What a method changes is undone if it fails.
#[derive(Clone, Copy, Debug, Default)]
pub struct State {
    pub(crate) is_shared: bool,
}

impl State {
    #[inline]
    pub fn value(self, name: &str) -> ValueState<'_> {
        ValueState(Cell { state: self, name, lifetime: None })
    }

    pub fn list(self, name: &str) -> ListState<'_> {
        ListState(Cell { state: self, name, lifetime: None })
    }

    pub fn map(self, name: &str) -> MapState<'_> {
        MapState(Cell { state: self, name, lifetime: None })
    }

    /// The values of the fields under `by`.
    pub fn key(self) -> Result<Vec<Value>> {
        self.ask(StateOp::Key, NOTHING)
    }

    /// Has [`Bolt::timer`](crate::Bolt::timer) run for this key once the clock reaches `due`.
    pub fn set_timer(self, due: Time) -> Result {
        self.ask::<Value>(StateOp::SetTimer, (due,)).map(drop)
    }

    pub fn cancel_timer(self, due: Time) -> Result {
        self.ask::<Value>(StateOp::CancelTimer, (due,)).map(drop)
    }

    /// The same once the watermark reaches `due`.
    pub fn set_event_timer(self, due: Time) -> Result {
        self.ask::<Value>(StateOp::SetTimer, (due, true)).map(drop)
    }

    pub fn cancel_event_timer(self, due: Time) -> Result {
        self.ask::<Value>(StateOp::CancelTimer, (due, true)).map(drop)
    }

    fn ask<T: Owned>(self, op: StateOp, arguments: impl EncodeRow) -> Result<T> {
        let answer = call::request(op, self.is_shared, None, &arguments)?;
        Ok(Reader::new(&answer).read()?)
    }
}

/// What state can be read as: the same as a field, but `String` for `&str`.
pub trait Owned: for<'a> Decode<'a> {}

impl<T: for<'a> Decode<'a>> Owned for T {}

#[derive(Clone, Copy, Debug)]
struct Cell<'a> {
    state: State,
    name: &'a str,
    /// In microseconds.
    lifetime: Option<i64>,
}

impl Cell<'_> {
    fn expiring(self, after: Duration) -> Self {
        Self { lifetime: Some(after.as_micros().try_into().unwrap_or(i64::MAX)), ..self }
    }

    #[inline(never)]
    fn request(self, op: StateOp, arguments: impl EncodeRow) -> Result<Vec<u8>> {
        call::request(op, self.state.is_shared, Some(self.name), &arguments)
    }

    #[inline(never)]
    fn ask<T: Owned>(self, op: StateOp, arguments: impl EncodeRow) -> Result<T> {
        Reader::new(&self.request(op, arguments)?).read().map_err(|cause| self.unreadable(cause))
    }

    /// Asks for page after page, from the number of items so far, until one is empty.
    fn all<T>(
        self,
        op: StateOp,
        item: fn(&mut Reader<'_>) -> std::result::Result<T, DecodeError>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        loop {
            let page = self.request(op, (items.len() as i64,))?;
            let mut reader = Reader::new(&page);
            if reader.list()? == 0 {
                return Ok(items);
            }
            while !reader.rest().is_empty() {
                items.push(item(&mut reader).map_err(|cause| self.unreadable(cause))?);
            }
        }
    }

    #[cold]
    fn unreadable(self, cause: DecodeError) -> Error {
        Error::fail(format_args!("state `{}`: {cause}", self.name))
    }
}

const NOTHING: [i64; 0] = [];

/// One value. It is the cheapest form, and is copied whole at each use.
#[derive(Clone, Copy, Debug)]
pub struct ValueState<'a>(Cell<'a>);

impl ValueState<'_> {
    /// Has it vanish this long after it was last set.
    pub fn expiring(self, after: Duration) -> Self {
        Self(self.0.expiring(after))
    }

    #[inline(always)]
    pub fn get<T: Owned>(self) -> Result<Option<T>> {
        match if self.0.state.is_shared { None } else { call::get(self.0.name) } {
            Some(value) => value.map_err(|cause| self.0.unreadable(cause)),
            None => self.0.ask(StateOp::Get, NOTHING),
        }
    }

    /// Null clears it.
    #[inline(always)]
    pub fn set(self, value: impl Encode) -> Result {
        let Cell { state, name, lifetime } = self.0;
        if !state.is_shared && call::set(name, &value, lifetime) {
            return Ok(());
        }
        self.0.request(StateOp::Set, (value, lifetime)).map(drop)
    }

    pub fn clear(self) -> Result {
        self.set(None::<i64>)
    }
}

/// A queue of values. A change costs the same however long it is.
#[derive(Clone, Copy, Debug)]
pub struct ListState<'a>(Cell<'a>);

impl ListState<'_> {
    /// Has all of it vanish this long after the last `append`.
    pub fn expiring(self, after: Duration) -> Self {
        Self(self.0.expiring(after))
    }

    pub fn len(self) -> Result<usize> {
        self.0.ask(StateOp::ListLength, NOTHING)
    }

    pub fn is_empty(self) -> Result<bool> {
        Ok(self.len()? == 0)
    }

    pub fn items<T: Owned>(self) -> Result<Vec<T>> {
        self.0.all(StateOp::ListRead, |reader| reader.read())
    }

    pub fn append(self, value: impl Encode) -> Result {
        self.0.request(StateOp::ListAppend, (value, self.0.lifetime)).map(drop)
    }

    /// Removes the oldest items.
    pub fn drop_first(self, count: usize) -> Result {
        self.0
            .request(StateOp::ListDropFirst, (i64::try_from(count).unwrap_or(i64::MAX),))
            .map(drop)
    }

    pub fn clear(self) -> Result {
        self.0.request(StateOp::ListClear, NOTHING).map(drop)
    }
}

/// Values by name. Reading or changing one costs the same however many there are.
#[derive(Clone, Copy, Debug)]
pub struct MapState<'a>(Cell<'a>);

impl MapState<'_> {
    /// Has all of it vanish this long after the last `put`.
    pub fn expiring(self, after: Duration) -> Self {
        Self(self.0.expiring(after))
    }

    pub fn len(self) -> Result<usize> {
        self.0.ask(StateOp::MapLength, NOTHING)
    }

    pub fn is_empty(self) -> Result<bool> {
        Ok(self.len()? == 0)
    }

    pub fn get<T: Owned>(self, name: &str) -> Result<Option<T>> {
        self.0.ask(StateOp::MapGet, (name,))
    }

    /// In no particular order.
    pub fn entries<T: Owned>(self) -> Result<Vec<(String, T)>> {
        self.0.all(StateOp::MapRead, |reader| Ok((reader.read()?, reader.read()?)))
    }

    /// Null removes the entry.
    pub fn put(self, name: &str, value: impl Encode) -> Result {
        self.0.request(StateOp::MapPut, (name, value, self.0.lifetime)).map(drop)
    }

    pub fn remove(self, name: &str) -> Result {
        self.put(name, None::<i64>)
    }

    pub fn clear(self) -> Result {
        self.0.request(StateOp::MapClear, NOTHING).map(drop)
    }
}
