//! The keyed values that came with a call, and the way to the host for all other state.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::ops::Range;

use gale_tuple::abi::{Action, InputId, StateOp};
use gale_tuple::{DecodeError, Encode, EncodeRow, Reader, write};

use super::Owned;
use crate::{Error, Result};

thread_local! {
    static CALL: ManuallyDrop<RefCell<Call>> =
        const { ManuallyDrop::new(RefCell::new(Call::EMPTY)) };
}

/// Unlike `with_borrow_mut`, it is inlined, and a literal name with it.
#[inline(always)]
fn with_call<T>(act: impl FnOnce(&mut Call) -> T) -> T {
    // SAFETY: it is never dropped, and the reference does not leave this thread or this function.
    act(&mut unsafe { &*CALL.with(|call| &raw const **call) }.borrow_mut())
}

/// Ends a chain of cells, and stands for no slot.
const NONE: usize = usize::MAX;

struct Call {
    /// The event's lists, and then each name and value that has been written.
    bytes: Vec<u8>,
    /// The slot of each input.
    tuples: Vec<usize>,
    /// The first cell of each slot.
    slots: Vec<usize>,
    cells: Vec<Cell>,
    /// The cells that the running method has changed, as they were.
    before: Vec<(usize, Cell)>,
    input: Option<InputId>,
    slot: usize,
}

#[derive(Clone)]
struct Cell {
    name: Range<usize>,
    /// Encoded, and empty if there is none.
    value: Range<usize>,
    lifetime: Option<i64>,
    is_written: bool,
    next: usize,
}

impl Call {
    const EMPTY: Self = Self {
        bytes: Vec::new(),
        tuples: Vec::new(),
        slots: Vec::new(),
        cells: Vec::new(),
        before: Vec::new(),
        input: None,
        slot: NONE,
    };

    fn read_lists(&mut self) -> std::result::Result<(), DecodeError> {
        let (mut reader, end) = (Reader::new(&self.bytes), self.bytes.len());
        for _ in 0..reader.list()? {
            self.tuples.push(usize::try_from(reader.read::<i64>()?).unwrap_or(NONE));
        }
        for _ in 0..reader.list()? {
            let mut next = NONE;
            for _ in 0..reader.list()? / 2 {
                let length = match reader.short_str() {
                    Some(name) => name.len(),
                    None => reader.read::<&str>()?.len(),
                };
                let at = end - reader.rest().len();
                let (name, value) = (at - length..at, at..at + reader.skip()?.len());
                self.cells.push(Cell { name, value, lifetime: None, is_written: false, next });
                next = self.cells.len() - 1;
            }
            self.slots.push(next);
        }
        Ok(())
    }

    #[inline(always)]
    fn find(&self, first: usize, name: &str) -> Option<usize> {
        let mut index = first;
        loop {
            let cell = self.cells.get(index)?;
            // Byte by byte, which unrolls for a literal name.
            let own = &self.bytes[cell.name.clone()];
            if own.len() == name.len() && name.bytes().zip(own).all(|(a, b)| a == *b) {
                return Some(index);
            }
            index = cell.next;
        }
    }

    fn add(&mut self, name: &str) -> usize {
        let (at, index) = (self.bytes.len(), self.cells.len());
        self.bytes.extend_from_slice(name.as_bytes());
        let next = std::mem::replace(&mut self.slots[self.slot], index);
        self.cells.push(Cell {
            name: at..self.bytes.len(),
            value: 0..0,
            lifetime: None,
            is_written: false,
            next,
        });
        index
    }
}

/// Takes the lists of `Event::ProcessKeyed`.
pub fn begin(lists: Vec<u8>) -> std::result::Result<(), DecodeError> {
    with_call(|call| {
        call.bytes = lists;
        call.tuples.clear();
        call.slots.clear();
        call.cells.clear();
        call.read_lists()
    })
}

/// Turns to the input at this place in the call.
#[inline(always)]
pub fn enter(place: usize, input: InputId) {
    with_call(|call| {
        (call.input, call.slot) = (Some(input), call.tuples.get(place).copied().unwrap_or(NONE));
        call.before.clear();
    });
}

/// What the call's values take, with those that have been overwritten.
#[inline(always)]
pub fn bytes() -> usize {
    with_call(|call| call.bytes.len())
}

/// Drops what has been written since `enter`. The host undoes the requests.
pub fn undo() {
    with_call(|Call { cells, before, .. }| {
        before.drain(..).rev().for_each(|(index, cell)| cells[index] = cell);
    });
}

/// Ends the call, and gives what it has written.
pub fn end() -> Action {
    with_call(|call| {
        (call.input, call.slot) = (None, NONE);
        let (mut list, mut count) =
            (Vec::with_capacity(call.bytes.len() + 4 * call.cells.len()), 0);
        list.push(0);
        for (slot, &first) in call.slots.iter().enumerate() {
            let cells =
                std::iter::successors(call.cells.get(first), |cell| call.cells.get(cell.next));
            for cell in cells.filter(|cell| cell.is_written) {
                write::int(&mut list, slot as i64);
                // SAFETY: each name is a string of the host's, or was copied from a `&str`.
                write::str(&mut list, unsafe {
                    str::from_utf8_unchecked(&call.bytes[cell.name.clone()])
                });
                write::raw(&mut list, &call.bytes[cell.value.clone()]);
                cell.lifetime.encode(&mut list);
                count += 4;
            }
        }
        write::patch_length(&mut list, 0, count, write::list);
        Action::Values(list.into())
    })
}

/// `None` if no key is being processed.
#[inline(always)]
pub fn get<T: Owned>(name: &str) -> Option<std::result::Result<Option<T>, DecodeError>> {
    with_call(
        #[inline(always)]
        |call| {
            let cell = call.find(*call.slots.get(call.slot)?, name).map(|index| &call.cells[index]);
            Some(match cell.map(|cell| &call.bytes[cell.value.clone()]) {
                None | Some([]) => Ok(None),
                Some(value) => Reader::new(value).read(),
            })
        },
    )
}

/// False if no key is being processed.
#[inline(always)]
pub fn set(name: &str, value: &impl Encode, lifetime: Option<i64>) -> bool {
    with_call(
        #[inline(always)]
        |call| {
            let Some(&first) = call.slots.get(call.slot) else { return false };
            let index = call.find(first, name).unwrap_or_else(|| call.add(name));
            let (cell, at) = (&mut call.cells[index], call.bytes.len());
            call.before.push((index, cell.clone()));
            value.encode(&mut call.bytes);
            (cell.value, cell.lifetime, cell.is_written) = (at..call.bytes.len(), lifetime, true);
            true
        },
    )
}

/// Gives the encoded result.
pub fn request(
    op: StateOp,
    is_shared: bool,
    name: Option<&str>,
    arguments: &impl EncodeRow,
) -> Result<Vec<u8>> {
    let mut request = Vec::with_capacity(64);
    write::list(&mut request, 3 + usize::from(name.is_some()) + arguments.field_count());
    (op as u32, with_call(|call| call.input), is_shared).encode_fields(&mut request);
    name.iter().for_each(|name| name.encode(&mut request));
    arguments.encode_fields(&mut request);

    #[cfg(target_arch = "wasm32")]
    let mut answer = {
        use crate::bindings::gale::guest::state;
        match state::request(&state::Payload::Bytes(request)) {
            state::Payload::Bytes(bytes) => bytes,
            state::Payload::Text(text) => text.into_bytes(),
        }
    };
    #[cfg(not(target_arch = "wasm32"))]
    let mut answer = crate::testing::state::answer(&request);

    let mut reader = Reader::new(&answer).seek(0)?;
    if reader.read::<u32>()? != 0 {
        return Err(Error::Fail(reader.read()?));
    }
    answer.drain(..answer.len() - reader.rest().len());
    Ok(answer)
}
