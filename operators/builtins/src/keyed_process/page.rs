//! A page of a [`PagedMap`](super::paged_map::PagedMap): entries in order, end to end. This is a stored format.
//!
//! An entry is its time in eight little-endian bytes, then the rest of its [place](EntryKey), and its
//! value as MessagePack. The entries are followed by padding, by the number of the key's next new page
//! in eight little-endian bytes unless the page is a leaf, by the length of the padding in two, and
//! by the page's level in one. A leaf has level 0. Each entry of a higher page has the place of a
//! child's first entry, and that child's number.

use std::marker::PhantomData;
use std::ops::Range;

use gale_tuple::{Reader, write};

/// A page with more than one entry is split when it passes this size. A change rewrites its page,
/// both in memory and in the next checkpoint.
const PAGE_BYTES: usize = 1024;

/// Where an entry is among those of its key.
pub trait EntryKey: Clone + Ord {
    /// A place that is before all others.
    fn first() -> Self;

    /// Appends the time, and then the rest.
    fn write(&self, out: &mut Vec<u8>);

    /// Reads what follows the time, and returns the bytes after that too.
    fn read(time: i64, bytes: &[u8]) -> Option<(Self, &[u8])>;

    /// Whether a change here suggests that the next entries will come after `last`.
    fn is_at_end(&self, last: &Self) -> bool;

    #[inline]
    fn write_entry(&self, value: &[u8], out: &mut Vec<u8>) {
        self.write(out);
        write::bytes(out, value);
    }
}

#[derive(Debug)]
pub struct Page<P> {
    pub entries: Vec<u8>,
    pub level: u8,
    /// Only a key's root keeps this up to date.
    pub next_number: u64,
    pub places: PhantomData<P>,
}

impl<P> Default for Page<P> {
    fn default() -> Self {
        Self { entries: Vec::new(), level: 0, next_number: 0, places: PhantomData }
    }
}

/// One entry of a page.
#[derive(Clone, Debug)]
pub struct Slot<P> {
    pub place: P,
    pub span: Range<usize>,
    pub value: Range<usize>,
}

impl<P: EntryKey> Page<P> {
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
        let padding = if length <= 32 * PAGE_BYTES && self.has_several() {
            length.next_power_of_two() - length
        } else {
            0
        };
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
    pub fn slot_at(&self, start: usize) -> Option<Slot<P>> {
        let (time, rest) = self.entries.get(start..)?.split_first_chunk()?;
        let (place, rest) = P::read(i64::from_le_bytes(*time), rest)?;
        let (length, rest) = match *rest {
            // Nearly every entry has a short value.
            [0xc4, length, ref rest @ ..] => (length.into(), rest.get(usize::from(length)..)?),
            _ => {
                let mut reader = Reader::new(rest);
                (reader.read::<&[u8]>().ok()?.len(), reader.rest())
            }
        };
        let end = self.entries.len() - rest.len();
        Some(Slot { place, span: start..end, value: end - length..end })
    }

    #[inline]
    pub fn slots(&self) -> impl Iterator<Item = Slot<P>> {
        std::iter::successors(self.slot_at(0), |slot| self.slot_at(slot.span.end))
    }

    /// The last entry that is not after `place`.
    #[inline]
    pub fn floor(&self, place: &P) -> Option<Slot<P>> {
        self.slots().take_while(|slot| slot.place <= *place).last()
    }

    /// The number of the child that an entry of a higher page names.
    pub fn child(&self, slot: &Slot<P>) -> u64 {
        Reader::new(&self.entries[slot.value.clone()]).read::<i64>().unwrap_or(-1) as u64
    }

    #[inline]
    pub fn has_several(&self) -> bool {
        self.slot_at(0).is_some_and(|first| first.span.end < self.entries.len())
    }

    #[inline]
    pub fn is_overfull(&self) -> bool {
        self.entries.len() > PAGE_BYTES && self.slots().nth(2 * self.fewest_entries() - 1).is_some()
    }

    /// However long their places are, higher pages must branch, or the tree would never stop growing.
    fn fewest_entries(&self) -> usize {
        if self.level == 0 { 1 } else { 2 }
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
    pub fn split(&self, changed: &P) -> Vec<Self> {
        let is_at_end = self.slots().last().is_some_and(|last| changed.is_at_end(&last.place));
        let enough = if is_at_end { PAGE_BYTES } else { self.entries.len() / 2 };
        let mut pages = Vec::<Self>::new();
        for Slot { span, .. } in self.slots() {
            let has_room = |page: &&mut Self| {
                let fits =
                    page.entries.len() < enough && page.entries.len() + span.len() <= PAGE_BYTES;
                fits || page.slots().nth(self.fewest_entries() - 1).is_none()
            };
            match pages.last_mut().filter(has_room) {
                Some(page) => page.entries.extend_from_slice(&self.entries[span]),
                None => pages.push(Self { entries: self.entries[span].into(), ..*self }),
            }
        }
        pages
    }
}
