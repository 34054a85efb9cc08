//! Gathers the parts of each request, and counts the distinct followers in them.

use std::collections::{HashMap, HashSet};

use gale_sdk::{Bolt, Output, Result, Tuple};

gale_sdk::export!(Count);

#[derive(Default)]
struct Count {
    requests: HashMap<String, Gathered>,
}

#[derive(Default)]
struct Gathered {
    followers: HashSet<String>,
    parts: i64,
    has_seen_tick: bool,
}

impl Bolt for Count {
    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        let request: &str = tuple.get("request")?;
        let followers: Option<Vec<String>> = tuple.get("followers")?;
        let gathered = self.requests.entry(request.into()).or_default();
        gathered.followers.extend(followers.into_iter().flatten());
        gathered.parts += 1;
        if gathered.parts == tuple.get::<i64>("parts")? {
            out.emit((request, gathered.followers.len() as i64))?;
            self.requests.remove(request);
        }
        Ok(())
    }

    /// A request that has lost a part is forgotten once its caller has timed out.
    fn tick(&mut self, _: &mut Output) -> Result {
        self.requests.retain(|_, it| !std::mem::replace(&mut it.has_seen_tick, true));
        Ok(())
    }
}
