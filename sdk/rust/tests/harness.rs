use std::time::Duration;

use gale_sdk::testing::{Harness, TestBolt};
use gale_sdk::{
    Bolt, Context, Decimal, Error, Held, Next, Output, Positions, Result, Rounding, Spout, State,
    Tuple, row,
};

/// Does what each tuple says, after emitting it.
#[derive(Default)]
struct Obedient {
    held: Vec<Held>,
}

impl Bolt for Obedient {
    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        out.emit(tuple)?;
        for order in tuple.get::<&str>("order")?.split(' ') {
            match order {
                "hold" => self.held.push(out.hold(tuple)),
                "join" => self.flush(out)?,
                "side" => out.to("side").direct(1).emit((tuple.source(), tuple.stream()))?,
                "fail" => return Err(Error::fail("failed")),
                "reject" => return Err(Error::reject("rejected")),
                "retry" => return Err(Error::retry("later")),
                "no-field" => drop(tuple.get::<&str>("odrer")?),
                "wrong-type" => drop(tuple.get::<String>(0).and(tuple.get::<Vec<u8>>(0))?),
                "too-many" => out.emit((1, 2))?,
                "no-stream" => out.to("aside").emit((1,))?,
                "no-task" => out.to("side").emit((1, 2))?,
                "far-task" => out.to("side").direct(2).emit((1, 2))?,
                _ => {}
            }
        }
        Ok(())
    }

    fn flush(&mut self, out: &mut Output) -> Result {
        out.anchored(&self.held).emit(("joined",))?;
        self.held.drain(..).for_each(|input| out.ack(input));
        Ok(())
    }
}

fn obedient() -> TestBolt<Obedient> {
    let harness = Harness::new().input(["order"]).input_from("other.late", ["order"]);
    harness.emits(["order"]).stream("side", ["source", "stream"]).direct(2).bolt().unwrap()
}

#[test]
fn what_process_emits_is_anchored_to_its_input_which_is_then_acked() {
    let mut bolt = obedient();
    bolt.process(("pass",));
    let effects = bolt.process_from("other.late", ("side",));
    assert_eq!(effects.rows_on("side"), [row!["other", "late"]]);
    let places: Vec<_> = effects.emitted.iter().map(|it| (&it.anchors[..], it.task)).collect();
    assert_eq!(places, [(&[1][..], None), (&[1], Some(1))]);
    assert_eq!(effects.acked, [1]);
}

#[test]
fn an_error_drops_what_process_emitted() {
    let mut bolt = obedient();
    let [failed, rejected, retried] = ["fail", "reject", "retry"].map(|it| bolt.process((it,)));
    assert_eq!(failed.failed, [(0, "failed".into())]);
    assert_eq!(rejected.rejected, [(1, "rejected".into())]);
    assert_eq!(retried.error, Some(Error::retry("later")));
    assert!(
        [failed, rejected, retried].iter().all(|it| it.emitted.is_empty() && it.acked.is_empty())
    );
}

#[test]
fn held_inputs_can_be_joined_and_acked_later() {
    let mut bolt = obedient();
    assert_eq!((bolt.process(("hold",)).acked, bolt.process(("hold",)).held), (vec![], vec![1]));
    let effects = bolt.flush();
    assert_eq!((&effects.emitted[0].anchors[..], &effects.acked[..]), (&[0, 1][..], &[0, 1][..]));
}

#[test]
fn inputs_that_a_failing_method_had_acked_come_again() {
    let mut bolt = obedient();
    bolt.process(("hold",));
    let effects = bolt.process(("join fail",));
    assert_eq!(effects.failed, [(0, "failed".into()), (1, "failed".into())]);
    bolt.process(("hold",));
    let effects = bolt.process(("join retry",));
    assert_eq!((effects.released, effects.acked, effects.emitted), (vec![2], vec![], vec![]));
}

#[test]
fn a_wrong_read_or_emit_fails_the_tuple_and_says_why() {
    let cases = [
        ("no-field", "`input` emits no field `odrer`, only [order]"),
        ("wrong-type", "field `0`: expected bytes, found string"),
        ("too-many", "2 values, but the stream's fields are [order]"),
        ("no-stream", "there is no stream `aside`"),
        ("no-task", "it is read with `direct`, so name a task"),
        ("far-task", "there is no task 2; its readers have 2"),
    ];
    for (order, expected) in cases {
        let [(_, cause)] = obedient().process((order,)).failed.try_into().unwrap();
        assert!(cause.contains(expected), "{cause}");
    }
}

#[derive(Default)]
struct Countdown {
    left: Vec<i64>,
}

impl Spout for Countdown {
    fn open(&mut self, context: &Context) -> Result {
        self.left = (0..context.option("from")?).collect();
        Ok(())
    }

    fn next(&mut self, out: &mut Output) -> Result<Next> {
        let Some(n) = self.left.pop() else { return Ok(Next::Wait(Duration::from_secs(1))) };
        out.with_id(n).emit((n,)).map(|()| Next::More)
    }

    fn resume(&mut self, saved: &Positions) -> Result {
        self.left.truncate(saved.get::<u32>("left")?.unwrap_or(u32::MAX) as usize);
        Ok(())
    }

    fn positions(&self) -> Positions {
        Positions::new().with("left", self.left.len() as i64)
    }

    fn fail(&mut self, id: i64) -> Result {
        self.left.push(id);
        Ok(())
    }
}

#[test]
fn a_spout_is_polled_and_told_what_failed() {
    let mut spout = Harness::new().emits(["n"]).option("from", 3).spout::<Countdown>().unwrap();
    assert_eq!(spout.poll(2).rows(), [row![2], row![1]]);
    spout.fail(2);
    let effects = spout.poll(9);
    assert_eq!(effects.emitted.iter().map(|it| it.id).collect::<Vec<_>>(), [Some(2), Some(0)]);
    assert_eq!(effects.next, Some(Next::Wait(Duration::from_secs(1))));
}

#[test]
fn a_spout_goes_on_from_the_positions_of_another() {
    let open = || Harness::new().emits(["n"]).option("from", 3).spout::<Countdown>().unwrap();
    let (saved, mut second) = (open().poll(1).positions, open());
    second.resume(saved);
    assert_eq!(second.poll(9).rows(), [row![1], row![0]]);
    let error = open().resume(Positions::new().with("left", "many")).error.unwrap();
    assert!(error.message().starts_with("the position of `left`"), "{error}");
}

#[test]
fn a_missing_option_is_named() {
    let error = Harness::new().spout::<Countdown>().err().unwrap();
    assert_eq!(error.message(), "option `from` is missing from `with`");
}

/// Posts each batch of three, and rejects on its own any number that is negative.
#[derive(Default)]
struct Upload;

impl gale_sdk::BatchBolt for Upload {
    fn size(&self) -> usize {
        3
    }

    fn process_batch(&mut self, batch: &[Tuple], out: &mut Output) -> Result {
        let numbers = batch.iter().map(|it| it.get(0)).collect::<Result<Vec<i64>>>()?;
        out.emit((&numbers,))?;
        for (tuple, _) in batch.iter().zip(&numbers).filter(|(_, n)| **n < 0) {
            out.reject(tuple, "negative");
        }
        let response = gale_sdk::http::post("http://store", format!("{numbers:?}")).send();
        match response.map_err(Error::retry)?.status {
            200 => Ok(()),
            status => Err(Error::fail(status)),
        }
    }
}

#[test]
fn a_batch_waits_out_an_outage_and_charges_only_its_guilty_inputs() -> Result {
    use gale_sdk::http::Response;

    let mut bolt = Harness::new().input(["n"]).emits(["all"]).batch_bolt::<Upload>()?;
    assert_eq!(bolt.process((1,)).wake, Some(std::time::Duration::from_millis(100)));
    assert_eq!(bolt.process((13,)).wake, None);
    let full = bolt.process((-1,));
    assert!(matches!(full.error, Some(Error::Retry(_))) && full.wake.is_some());
    assert!(full.emitted.is_empty() && full.rejected.is_empty() && full.released.is_empty());

    gale_sdk::testing::serve_http(|request| {
        let is_unlucky = request.body.as_ref().unwrap().windows(2).any(|it| it == b"13");
        Ok(Response::new(if is_unlucky { 500 } else { 200 }, ""))
    });
    let woken = bolt.wake();
    assert_eq!((woken.acked, woken.failed), (vec![0], vec![(1, "500".into())]));
    assert_eq!(woken.rejected, [(2, "negative".into())]);

    bolt.process((4,));
    bolt.process((5,));
    let flushed = bolt.flush();
    assert_eq!((&flushed.emitted[0].anchors, &flushed.acked), (&vec![3, 4], &vec![3, 4]));
    Ok(())
}

/// Adds to a list that lasts a minute, and to a shared map if it is told to by `rules`.
#[derive(Default)]
struct Keeper {
    state: State,
    shared: State,
}

impl Bolt for Keeper {
    fn open(&mut self, context: &Context) -> Result {
        (self.state, self.shared) = (context.state(), context.shared());
        Ok(())
    }

    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        let (name, n): (&str, i64) = (tuple.get("name")?, tuple.get("n")?);
        if tuple.source() == "rules" || n == 0 {
            return self.shared.map("factors").put(name, n);
        }
        let (sum, seen) =
            (self.state.value("sum"), self.state.list("seen").expiring(Duration::from_secs(60)));
        sum.set(sum.get()?.unwrap_or(0) + n * self.shared.map("factors").get(name)?.unwrap_or(1))?;
        seen.append(n)?;
        if n < 0 {
            return Err(Error::fail("negative"));
        }
        out.emit((sum.get::<i64>()?, seen.len()? as i64))
    }
}

#[test]
fn state_is_by_key_and_is_undone_and_expires() -> Result {
    let plain = Harness::new().input(["name", "n"]).emits(["sum", "seen"]);
    let failed = plain.clone().bolt::<Keeper>()?.process(("a", 1)).failed;
    assert!(failed[0].1.contains("stateful: true"), "{failed:?}");

    let mut bolt = plain.by(["name"]).input_from("rules", ["name", "n"]).all().bolt::<Keeper>()?;
    assert_eq!(bolt.process(("a", 2)).rows(), [row![2, 1]]);
    assert_eq!(bolt.process(("b", 5)).rows(), [row![5, 1]]);
    assert_eq!(bolt.process(("a", -1)).failed.len(), 1);
    assert!(bolt.process(("a", 0)).failed[0].1.contains("`all` grouping"));
    bolt.process_from("rules", ("a", 10));
    bolt.elapse(Duration::from_secs(59));
    assert_eq!(bolt.process(("a", 3)).rows(), [row![32, 2]]);
    bolt.elapse(Duration::from_secs(60));
    assert_eq!(bolt.process(("a", 1)).rows(), [row![42, 1]]);
    Ok(())
}

/// Reports a key once it has been silent for 10 µs of event time.
#[derive(Default)]
struct Silence(State);

impl Bolt for Silence {
    fn open(&mut self, context: &Context) -> Result {
        self.0 = context.state();
        Ok(())
    }

    fn process(&mut self, tuple: &Tuple, _: &mut Output) -> Result {
        let (last, due) = (self.0.value("due"), gale_sdk::Time(tuple.get::<i64>("at")? + 10));
        last.get()?.map_or(Ok(()), |old| self.0.cancel_event_timer(old))?;
        last.set(due)?;
        self.0.set_event_timer(due)
    }

    fn timer(&mut self, timer: &Tuple, out: &mut Output) -> Result {
        out.emit((timer.get::<&str>("name")?, timer.get::<bool>("is_event_time")?))
    }
}

#[test]
fn the_watermark_fires_timers_in_event_time() -> Result {
    let harness = Harness::new().input(["name", "at"]).by(["name"]).emits(["name", "is_event"]);
    let mut bolt = harness.bolt::<Silence>()?;
    [("a", 0), ("b", 1), ("a", 5)].into_iter().for_each(|row| _ = bolt.process(row));
    assert!(bolt.elapse(Duration::from_secs(60)).rows().is_empty());
    assert!(bolt.watermark(gale_sdk::Time(10)).rows().is_empty());
    assert_eq!(bolt.watermark(gale_sdk::Time(15)).rows(), [row!["b", true], row!["a", true]]);
    Ok(())
}

/// Emits the tax so far on the prices of each rate.
#[derive(Default)]
struct Tax(State);

impl Bolt for Tax {
    fn open(&mut self, context: &Context) -> Result {
        self.0 = context.state();
        Ok(())
    }

    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        let total = self.0.value("total");
        let sum = total.get::<Decimal>()?.unwrap_or_default().checked_add(&tuple.get("price")?)?;
        total.set(&sum)?;
        out.emit((sum.checked_mul(&tuple.get("rate")?)?.round(2, Rounding::HalfUp)?,))
    }
}

#[test]
fn decimals_are_exact_in_fields_keys_and_state() -> Result {
    let decimal = |text: &str| text.parse::<Decimal>().unwrap();
    let harness = Harness::new().input(["rate", "price"]).by(["rate"]).emits(["tax"]);
    let mut bolt = harness.bolt::<Tax>()?;
    assert_eq!(bolt.process((decimal("0.19"), decimal("7.50"))).rows(), [row![decimal("1.43")]]);
    assert_eq!(bolt.process((decimal("0.190"), 2.5)).rows(), [row![decimal("1.90")]]);
    assert_eq!(bolt.process((decimal("0.07"), 100)).rows(), [row![decimal("7.00")]]);
    let failed = bolt.process((decimal("0.07"), decimal(&"9".repeat(38)))).failed;
    assert!(format!("{failed:?}").contains("more than 38 digits"), "{failed:?}");
    Ok(())
}
