//! A page of an [`ExpiringMap`](super::ExpiringMap): entries in order, end to end. This is a stored format.
//!
//! An entry is its time in eight little-endian bytes, and then its sequence number, its serial and its
//! value as MessagePack. The entries are followed by padding, by the number of the key's next new page
//! in eight little-endian bytes unless the page is a leaf, by the length of the padding in two, and
//! by the page's level in one. A leaf has level 0. Each entry of a higher page has the place of a
//! child's first entry, and that child's number.

use std::ops::Range;

use gale_tuple::{Reader, write};

/// A page with more than one entry is split when it passes this size. A change rewrites its page,
/// both in memory and in the next checkpoint.
const PAGE_BYTES: usize = 1024;

/// Where an entry is among those of its key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub time: i64,
    pub sequence: i64,
    pub serial: i64,
}

#[derive(Debug, Default)]
pub struct Page {
    pub entries: Vec<u8>,
    pub level: u8,
    /// Only a key's root keeps this up to date.
    pub next_number: u64,
}

/// One entry of a page.
#[derive(Clone, Debug)]
pub struct Slot {
    pub place: Place,
    pub span: Range<usize>,
    pub value: Range<usize>,
}

impl Place {
    pub const FIRST: Self = Self { time: i64::MIN, sequence: i64::MIN, serial: i64::MIN };

    pub fn at(time: i64) -> Self {
        Self { time, sequence: 0, serial: 0 }
    }

    #[inline]
    pub fn write_entry(self, value: &[u8], out: &mut Vec<u8>) {
        out.extend_from_slice(&self.time.to_le_bytes());
        write::int(out, self.sequence);
        write::int(out, self.serial);
        write::bytes(out, value);
    }
}

impl Page {
    /// Becomes the page in `record`, or an empty leaf if there is no record.
    #[inline]
    pub fn load(&mut self, record: Option<&[u8]>) {
        let parts = || {
            let (rest, [low, high, level]) = record?.split_last_chunk()?;
            let (rest, next_number) = match level {
                0 => (rest, 0),
                _ => rest.split_last_chunk().map(|(rest, it)| (rest, u64::from_le_bytes(*it)))?,
            };
            let length = rest.len().checked_sub(u16::from_le_bytes([*low, *high]).into())?;
            Some((&rest[..length], *level, next_number))
        };
        let entries;
        (entries, self.level, self.next_number) = parts().unwrap_or_default();
        entries.clone_into(&mut self.entries);
    }

    /// Calls `put` with the page's record, or with `None` if the page is empty.
    #[inline]
    pub fn store(&mut self, put: impl FnOnce(Option<&[u8]>)) {
        let length = self.entries.len();
        // A record that keeps its size is overwritten in place.
        let padding = if self.has_several() { length.next_power_of_two() - length } else { 0 };
        self.entries.resize(length + padding, 0);
        if self.level > 0 {
            self.entries.extend_from_slice(&self.next_number.to_le_bytes());
        }
        self.entries.extend_from_slice(&(padding as u16).to_le_bytes());
        self.entries.push(self.level);
        put(Some(&self.entries[..]).filter(|_| length > 0));
        self.entries.truncate(length);
    }

    /// The entry that starts at this offset.
    #[inline]
    pub fn slot_at(&self, start: usize) -> Option<Slot> {
        let (time, rest) = self.entries.get(start..)?.split_first_chunk()?;
        let (sequence, serial, length, rest) = match *rest {
            // Nearly every entry has small numbers and a short value.
            [sequence @ ..0x80, serial @ ..0x80, 0xc4, length, ref rest @ ..] => {
                (sequence.into(), serial.into(), length.into(), rest.get(usize::from(length)..)?)
            }
            _ => {
                let mut reader = Reader::new(rest);
                let (sequence, serial) = (reader.read().ok()?, reader.read().ok()?);
                (sequence, serial, reader.read::<&[u8]>().ok()?.len(), reader.rest())
            }
        };
        let place = Place { time: i64::from_le_bytes(*time), sequence, serial };
        let end = self.entries.len() - rest.len();
        Some(Slot { place, span: start..end, value: end - length..end })
    }

    #[inline]
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        std::iter::successors(self.slot_at(0), |slot| self.slot_at(slot.span.end))
    }

    /// The last entry that is not after `place`.
    #[inline]
    pub fn floor(&self, place: Place) -> Option<Slot> {
        self.slots().take_while(|slot| slot.place <= place).last()
    }

    /// The number of the child that an entry of a higher page names.
    pub fn child(&self, slot: &Slot) -> u64 {
        Reader::new(&self.entries[slot.value.clone()]).read::<i64>().unwrap_or(-1) as u64
    }

    #[inline]
    pub fn has_several(&self) -> bool {
        self.slot_at(0).is_some_and(|first| first.span.end < self.entries.len())
    }

    #[inline]
    pub fn is_overfull(&self) -> bool {
        self.entries.len() > PAGE_BYTES && self.has_several()
    }

    /// Replaces the bytes in `span`.
    #[inline]
    pub fn splice(&mut self, span: Range<usize>, with: &[u8]) {
        let (length, end) = (self.entries.len(), span.start + with.len());
        let new_length = end + length - span.end;
        self.entries.resize(length.max(new_length), 0);
        self.entries.copy_within(span.end..length, end);
        self.entries[span.start..end].copy_from_slice(with);
        self.entries.truncate(new_length);
    }

    /// Cuts an overfull page into pages that are not. A page that grew at its end is left full,
    /// since the next entries will most likely come after it too.
    pub fn split(&self, changed: Place) -> Vec<Self> {
        let is_at_end = self.slots().last().is_some_and(|last| last.place.time <= changed.time);
        let enough = if is_at_end { PAGE_BYTES } else { self.entries.len() / 2 };
        let mut pages = Vec::<Self>::new();
        for Slot { span, .. } in self.slots() {
            let has_room = |page: &&mut Self| {
                page.entries.len() < enough && page.entries.len() + span.len() <= PAGE_BYTES
            };
            match pages.last_mut().filter(has_room) {
                Some(page) => page.entries.extend_from_slice(&self.entries[span]),
                None => pages.push(Self { entries: self.entries[span].into(), ..*self }),
            }
        }
        pages
    }
}
