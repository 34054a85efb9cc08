//! Bellman and Ford's algorithm. Each place keeps its roads and the best distance that it has heard of.

use gale_sdk::{Bolt, Context, Error, Output, Result, State, Tuple};

gale_sdk::export!(Relax);

#[derive(Default)]
struct Relax {
    state: State,
    start: String,
}

impl Relax {
    fn add_road(&self, place: &str, road: &Tuple, out: &mut Output) -> Result {
        let (destination, length): (&str, i64) = (road.get("destination")?, road.get("length")?);
        if length < 0 {
            return Err(Error::reject("a length cannot be negative"));
        }
        let roads = self.state.map("roads");
        if roads.get::<i64>(destination)?.is_some_and(|known| known <= length) {
            return Ok(());
        }
        roads.put(destination, length)?;
        match self.state.value("distance").get::<i64>()? {
            Some(distance) => out.to("offers").emit((destination, distance.saturating_add(length))),
            None if place == self.start => self.take_offer(place, 0, out),
            None => Ok(()),
        }
    }

    fn take_offer(&self, place: &str, distance: i64, out: &mut Output) -> Result {
        let best = self.state.value("distance");
        if best.get::<i64>()?.is_some_and(|best| best <= distance) {
            return Ok(());
        }
        best.set(distance)?;
        for (destination, length) in self.state.map("roads").entries::<i64>()? {
            out.to("offers").emit((destination, distance.saturating_add(length)))?;
        }
        out.emit((place, distance))
    }
}

impl Bolt for Relax {
    fn open(&mut self, context: &Context) -> Result {
        (self.state, self.start) = (context.state(), context.option("start")?);
        Ok(())
    }

    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        match tuple.stream() {
            "offers" => self.take_offer(tuple.get("place")?, tuple.get("distance")?, out),
            _ => self.add_road(tuple.get("place")?, tuple, out),
        }
    }
}
