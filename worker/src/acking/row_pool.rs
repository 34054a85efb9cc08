//! Storage for the rows of pending roots.

/// Pages are small, because one tree that stays open keeps its whole page. A larger row has a page
/// to itself.
const PAGE_BYTES: usize = 4 << 10;

/// The rows of pending roots, kept for replay. They are packed into pages that are used again, so
/// a new root allocates nothing and is written next to the last.
#[derive(Debug, Default)]
pub struct RowPool {
    pages: Vec<Page>,
    free: Vec<u32>,
    /// The page being filled.
    current: Option<u32>,
    bytes: usize,
}

#[derive(Debug, Default)]
struct Page {
    bytes: Vec<u8>,
    live_rows: u32,
}

/// A row in [`RowPool`], until it is given to `release`.
#[derive(Debug)]
pub struct PooledRow {
    page: u32,
    start: u32,
    len: u32,
}

impl RowPool {
    /// The size of the pages in use.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub fn insert(&mut self, row: &[u8]) -> PooledRow {
        let fits = |&index: &u32| self.pages[index as usize].bytes.len() + row.len() <= PAGE_BYTES;
        let index = self.current.filter(fits).unwrap_or_else(|| self.turn_page(row.len()));
        let page = &mut self.pages[index as usize];
        let start = page.bytes.len() as u32;
        page.bytes.extend_from_slice(row);
        page.live_rows += 1;
        PooledRow { page: index, start, len: row.len() as u32 }
    }

    #[inline]
    pub fn get(&self, row: &PooledRow) -> &[u8] {
        &self.pages[row.page as usize].bytes[row.start as usize..][..row.len as usize]
    }

    #[inline]
    pub fn release(&mut self, row: PooledRow) {
        let page = &mut self.pages[row.page as usize];
        page.live_rows -= 1;
        if page.live_rows == 0 {
            self.bytes -= page.bytes.capacity();
            page.bytes.clear();
            page.bytes.shrink_to(PAGE_BYTES);
            self.current.take_if(|current| *current == row.page);
            self.free.push(row.page);
        }
    }

    fn turn_page(&mut self, needed: usize) -> u32 {
        let index = self.free.pop().unwrap_or_else(|| {
            self.pages.push(Page::default());
            self.pages.len() as u32 - 1
        });
        let bytes = &mut self.pages[index as usize].bytes;
        bytes.reserve_exact(needed.max(PAGE_BYTES));
        self.bytes += bytes.capacity();
        *self.current.insert(index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_come_back_whole_and_their_pages_are_freed() {
        let (mut rng, mut rows, mut kept) =
            (fastrand::Rng::with_seed(1), RowPool::default(), Vec::new());
        for step in 0..20_000 {
            if kept.len() < rng.usize(..200) {
                let len = if rng.u8(..50) == 0 { rng.usize(1..20_000) } else { rng.usize(1..200) };
                let row = vec![step as u8; len];
                kept.push((rows.insert(&row), row));
            } else if !kept.is_empty() {
                let (handle, row) = kept.swap_remove(rng.usize(..kept.len()));
                assert_eq!(rows.get(&handle), row);
                rows.release(handle);
            }
        }
        assert!(rows.pages.len() <= 200);
        kept.into_iter().for_each(|(handle, _)| rows.release(handle));
        assert_eq!(rows.bytes(), 0);
    }
}
