//! MacQueen's k-means: the first `k` different points are the centres, and each later one moves
//! the nearest, which stays the mean of all that it was given.

use gale_sdk::{Bolt, Context, Error, Output, Result, State, Time, Tuple};

gale_sdk::export!(Centres);

const SECOND: i64 = 1_000_000;

#[derive(Default)]
struct Centres {
    state: State,
    k: usize,
    dimensions: usize,
}

impl Centres {
    /// The centres, and how many points each has had.
    fn load(&self) -> Result<(Vec<Vec<f64>>, Vec<i64>)> {
        let (centres, sizes) = (self.state.value("centres"), self.state.value("sizes"));
        Ok((centres.get()?.unwrap_or_default(), sizes.get()?.unwrap_or_default()))
    }
}

impl Bolt for Centres {
    fn open(&mut self, context: &Context) -> Result {
        self.state = context.state();
        (self.k, self.dimensions) = (context.option("k")?, context.option("dimensions")?);
        if self.k == 0 || self.dimensions == 0 {
            return Err(Error::fail("`k` and `dimensions` must be at least 1"));
        }
        Ok(())
    }

    fn process(&mut self, tuple: &Tuple, _: &mut Output) -> Result {
        let numbers: Vec<f64> = tuple.get("point").map_err(Error::reject)?;
        let Some(point) = numbers.get(..self.dimensions) else {
            return Err(Error::reject(format!("a point needs {} numbers", self.dimensions)));
        };
        let (mut centres, mut sizes) = self.load()?;
        let distances = centres.iter().map(|centre| squared_distance(centre, point));
        match distances.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((nearest, distance)) if centres.len() >= self.k || distance == 0.0 => {
                sizes[nearest] += 1;
                for (mean, value) in centres[nearest].iter_mut().zip(point) {
                    *mean += (value - *mean) / sizes[nearest] as f64;
                }
            }
            _ => {
                centres.push(point.to_vec());
                sizes.push(1);
            }
        }
        self.state.value("centres").set(centres)?;
        self.state.value("sizes").set(sizes)?;

        let is_due = self.state.value("is_due");
        if is_due.get::<bool>()?.is_none() {
            is_due.set(true)?;
            self.state.set_timer(Time(Time::now().0 + SECOND))?;
        }
        Ok(())
    }

    fn timer(&mut self, _: &Tuple, out: &mut Output) -> Result {
        self.state.value("is_due").clear()?;
        let (centres, sizes) = self.load()?;
        for (cluster, (centre, size)) in centres.iter().zip(sizes).enumerate() {
            out.emit((cluster as i64, size, centre))?;
        }
        Ok(())
    }
}

fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum()
}
