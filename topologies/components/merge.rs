//! Union-find in state. It keeps an entry for each vertex, and none for edges.

use gale_sdk::{Bolt, Context, Output, Result, State, Tuple};

gale_sdk::export!(Merge);

#[derive(Default)]
struct Merge {
    state: State,
}

impl Merge {
    /// The vertex that names this one's component, and the component's size.
    fn find(&self, vertex: &str) -> Result<(String, i64)> {
        let mut root = vertex.to_owned();
        while let Some(parent) = self.state.map("parents").get(&root)? {
            root = parent;
        }
        let size = self.state.map("sizes").get(&root)?.unwrap_or(1);
        Ok((root, size))
    }
}

impl Bolt for Merge {
    fn open(&mut self, context: &Context) -> Result {
        self.state = context.state();
        Ok(())
    }

    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        let (a, b): (&str, &str) = (tuple.get("a")?, tuple.get("b")?);
        let (left, right) = (self.find(a)?, self.find(b)?);
        if left.0 == right.0 {
            return Ok(());
        }
        // The smaller goes under the larger, which keeps every path logarithmic.
        let size = left.1 + right.1;
        let (root, absorbed) =
            if left.1 >= right.1 { (left.0, right.0) } else { (right.0, left.0) };
        let sizes = self.state.map("sizes");
        self.state.map("parents").put(&absorbed, &root)?;
        sizes.remove(&absorbed)?;
        sizes.put(&root, size)?;
        out.emit((a, b, root, absorbed, size, sizes.len()? as i64))
    }
}
