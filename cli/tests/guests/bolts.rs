//! Guests for the tests of the binary. Each input's first field is a line or a number.

use std::hint::black_box;
use std::time::Duration;

use gale_sdk::{
    Bolt, Context, Error, Held, Next, Output, Positions, Result, Spout, State, Time, Tuple, Value,
};

gale_sdk::export!(
    Obey, Batch, Pass, Countdown, Splits, FailOnce, Tally, Delay, Skewed, Every, Echo, Twin, Wait,
    Picky, Alarm, Sum
);

/// Emits each line, and then does what it says.
#[derive(Default)]
struct Obey {
    retries: u32,
}

impl Bolt for Obey {
    fn open(&mut self, context: &Context) -> Result {
        context.option::<Option<String>>("refuse")?.map_or(Ok(()), |why| Err(Error::fail(why)))
    }

    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        let line: &str = tuple.get(0)?;
        let (order, argument) = line.split_once(' ').unwrap_or((line, ""));
        out.emit((line,))?;
        match order {
            "fail" => return Err(Error::fail("told to fail")),
            "reject" => return Err(Error::reject("told to reject")),
            "retry" if self.retries < argument.parse()? => {
                self.retries += 1;
                return Err(Error::retry("told to retry"));
            }
            "panic" => panic!("told to panic"),
            "exit" => std::process::exit(3),
            "recurse" => drop(recurse(0)),
            "spin" => while black_box(true) {},
            "sleep" => {
                println!("falling asleep");
                std::thread::sleep(Duration::from_secs(3600));
            }
            "eat" => loop {
                black_box(vec![1u8; 1 << 20]).leak();
            },
            "flood" => {
                let row = "x".repeat(1 << 20);
                (0..argument.parse()?).try_for_each(|_: u32| out.emit((&row,)))?;
            }
            "shout" => (0..200_000).for_each(|n| println!("shout {n}")),
            "say" => {
                println!("out {argument}");
                eprintln!("err {argument}");
                gale_sdk::log::warn(format_args!("log {argument}"));
            }
            "big" => out.emit(("x".repeat(argument.parse()?),))?,
            "garble" => out.emit((Garbled,))?,
            "side" => out.to("side").emit((argument,))?,
            "env" => out.emit((format!("{:?}", std::env::var(argument).ok()),))?,
            "read" => out.emit((format!("{:?}", std::fs::read_to_string(argument).ok()),))?,
            "compare" => out.emit((format!("{} comparisons were wrong", wrong_comparisons()),))?,
            _ => {}
        }
        Ok(())
    }
}

fn recurse(depth: u64) -> u64 {
    if black_box(true) { black_box(recurse(depth + 1)) } else { depth }
}

/// A string that is not UTF-8.
struct Garbled;

impl gale_sdk::Encode for Garbled {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend([0xa2, 0xff, 0xfe]);
    }
}

/// Checks the SDK's `memcmp`, which exists only in a guest, against comparing byte by byte.
fn wrong_comparisons() -> usize {
    let mut wrong = 0;
    for len in 1..40 {
        for (first, second) in (0..len).flat_map(|a| (0..len).map(move |b| (a, b))) {
            let (mut a, mut b) = (vec![100u8; len], vec![100u8; len]);
            (a[first], b[second]) = (200, 200);
            wrong += usize::from(black_box(&a).cmp(black_box(&b)) != a.iter().cmp(b.iter()));
        }
    }
    wrong
}

/// Holds 100 inputs, and emits how many it had.
#[derive(Default)]
struct Batch {
    held: Vec<Held>,
}

impl Bolt for Batch {
    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        self.held.push(out.hold(tuple));
        if self.held.len() < 100 { Ok(()) } else { self.flush(out) }
    }

    fn flush(&mut self, out: &mut Output) -> Result {
        if !self.held.is_empty() {
            out.anchored(&self.held).emit((self.held.len() as i64,))?;
            self.held.drain(..).for_each(|input| out.ack(input));
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Output) -> Result {
        out.emit(("finished",))
    }
}

/// Acks its inputs at once, and at a flush emits how many it has had since the last.
#[derive(Default)]
struct Sum(i64);

impl Bolt for Sum {
    fn process(&mut self, _: &Tuple, _: &mut Output) -> Result {
        self.0 += 1;
        Ok(())
    }

    fn flush(&mut self, out: &mut Output) -> Result {
        match std::mem::take(&mut self.0) {
            0 => Ok(()),
            count => out.emit((count,)),
        }
    }
}

#[derive(Default)]
struct Pass;

impl Bolt for Pass {
    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        out.emit(tuple)
    }

    fn tick(&mut self, _: &mut Output) -> Result {
        println!("tick");
        Ok(())
    }
}

/// Emits the orders of its option `lines`, last first. One that fails comes again as `mended`.
#[derive(Default)]
struct Countdown {
    lines: Vec<String>,
    left: Vec<i64>,
}

impl Spout for Countdown {
    fn open(&mut self, context: &Context) -> Result {
        self.lines = context.option("lines")?;
        self.left = (0..self.lines.len() as i64).collect();
        Ok(())
    }

    fn next(&mut self, out: &mut Output) -> Result<Next> {
        let Some(id) = self.left.pop() else { return Ok(Next::Ended) };
        out.with_id(id).emit((&self.lines[id as usize],)).map(|()| Next::More)
    }

    fn ack(&mut self, id: i64) -> Result {
        println!("acked {id}");
        Ok(())
    }

    fn fail(&mut self, id: i64) -> Result {
        self.lines[id as usize] = "mended".into();
        self.left.push(id);
        Ok(())
    }
}

/// Emits `[n]` for each number below its option `count`, from three splits. It panics once, at the
/// number `crash`, unless it has resumed.
#[derive(Default)]
struct Splits {
    next: Vec<i64>,
    count: i64,
    crash: Option<i64>,
}

impl Spout for Splits {
    fn open(&mut self, context: &Context) -> Result {
        self.next = (context.task().into()..3).step_by(context.tasks() as usize).collect();
        (self.count, self.crash) = (context.option("count")?, context.option("crash")?);
        Ok(())
    }

    fn resume(&mut self, saved: &Positions) -> Result {
        self.crash = self.crash.filter(|_| saved.splits().next().is_none());
        for next in &mut self.next {
            *next = saved.get(&format!("third-{next}"))?.unwrap_or(*next);
        }
        Ok(())
    }

    fn positions(&self) -> Positions {
        self.next.iter().fold(Positions::new(), |all, &n| all.with(format!("third-{}", n % 3), n))
    }

    fn next(&mut self, out: &mut Output) -> Result<Next> {
        let Some(next) = self.next.iter_mut().min().filter(|n| **n < self.count) else {
            return Ok(Next::Ended);
        };
        assert_ne!(Some(*next), self.crash);
        out.with_id(*next).emit((*next,))?;
        *next += 3;
        Ok(Next::More)
    }

    fn fail(&mut self, id: i64) -> Result {
        panic!("it forgets {id}");
    }
}

/// Passes numbers on, but fails 7 the first time.
#[derive(Default)]
struct FailOnce {
    has_failed: bool,
}

impl Bolt for FailOnce {
    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        if tuple.get::<i64>(0)? == 7 && !std::mem::replace(&mut self.has_failed, true) {
            return Err(Error::fail("not the first time"));
        }
        out.emit(tuple)
    }
}

/// Numbers each key's lines, in a value and in a list, and only then panics if the line says so.
#[derive(Default)]
struct Tally {
    state: State,
}

impl Bolt for Tally {
    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        let (count, lines) = (self.state.value("count"), self.state.list("lines"));
        count.set(count.get()?.unwrap_or(0) + 1)?;
        lines.append(tuple.get::<&str>(0)?)?;
        assert!(tuple.get::<&str>(0)? != "poison", "it is poison");
        out.emit((count.get::<i64>()?, lines.len()? as i64))
    }
}

/// Passes tuples on, but holds every seventh until it is flushed, and fails every thousandth once.
#[derive(Default)]
struct Delay {
    seen: u64,
    held: Vec<(Held, Vec<Value>)>,
}

impl Bolt for Delay {
    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        self.seen += 1;
        if self.seen.is_multiple_of(1000) {
            return Err(Error::fail("a thousandth"));
        }
        if !self.seen.is_multiple_of(7) {
            return out.emit(tuple);
        }
        self.held.push((out.hold(tuple), (0..3).map(|at| tuple.get(at)).collect::<Result<_>>()?));
        Ok(())
    }

    fn flush(&mut self, out: &mut Output) -> Result {
        for (held, values) in self.held.drain(..) {
            out.anchored([&held]).emit(values)?;
            out.ack(held);
        }
        Ok(())
    }
}

/// Emits `[split, at]`: all 1,000 seconds of one split, and then those of another.
#[derive(Default)]
struct Skewed(i64);

impl Spout for Skewed {
    fn positions(&self) -> Positions {
        Positions::new().with("0", self.0.min(1000)).with("1", self.0.max(1000) - 1000)
    }

    fn next(&mut self, out: &mut Output) -> Result<Next> {
        out.emit((self.0 / 1000, Time(self.0 % 1000 * 1_000_000)))?;
        self.0 += 1;
        Ok(if self.0 < 2000 { Next::More } else { Next::Ended })
    }
}

/// Emits each second of event time after the Unix epoch, if it has a tuple at that.
#[derive(Default)]
struct Every(State);

impl Bolt for Every {
    fn open(&mut self, context: &Context) -> Result {
        self.0 = context.state();
        Ok(())
    }

    fn process(&mut self, tuple: &Tuple, _: &mut Output) -> Result {
        if tuple.get::<Time>(0)? == Time(0) {
            self.0.set_event_timer(Time(1_000_000))
        } else {
            Ok(())
        }
    }

    fn timer(&mut self, timer: &Tuple, out: &mut Output) -> Result {
        let due: Time = timer.get("due")?;
        self.0.set_event_timer(Time(due.0 + 1_000_000))?;
        out.emit((due,))
    }
}

/// Emits 3, 2 and 1 at each tuple's time, from a timer that cancels a later one.
#[derive(Default)]
struct Echo(State);

impl Bolt for Echo {
    fn open(&mut self, context: &Context) -> Result {
        self.0 = context.state();
        Ok(())
    }

    fn process(&mut self, tuple: &Tuple, _: &mut Output) -> Result {
        let due = Time(tuple.get::<Time>(0)?.0 + 1);
        self.0.set_event_timer(due)?;
        self.0.set_event_timer(Time(due.0 + 1))
    }

    fn timer(&mut self, timer: &Tuple, out: &mut Output) -> Result {
        self.0.cancel_event_timer(Time(timer.get::<Time>("due")?.0 + 1))?;
        (1..=3).rev().try_for_each(|n| out.emit((n,)))
    }
}

/// Passes each reading on, and then emits one of its own with the value 0.
#[derive(Default)]
struct Twin;

impl Bolt for Twin {
    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        out.emit(tuple)?;
        out.emit((tuple.get::<Time>(0)?, 0))
    }
}

/// Sleeps for `micros` over each tuple, and sends it on.
#[derive(Default)]
struct Wait(Duration);

impl Bolt for Wait {
    fn open(&mut self, context: &Context) -> Result {
        self.0 = Duration::from_micros(context.option::<i64>("micros")? as u64);
        Ok(())
    }

    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        std::thread::sleep(self.0);
        out.emit(tuple)
    }
}

/// Takes `micros` over each number, and rejects the multiples of `every`, unless that is 0.
#[derive(Default)]
struct Picky {
    wait: Wait,
    every: i64,
    task: i64,
}

impl Bolt for Picky {
    fn open(&mut self, context: &Context) -> Result {
        (self.every, self.task) = (context.option("every")?, context.task() as i64);
        self.wait.open(context)
    }

    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        std::thread::sleep(self.wait.0);
        match tuple.get::<i64>(0)? {
            n if n.checked_rem(self.every) == Some(0) => Err(Error::reject("a multiple")),
            n => out.emit((n, tuple.source(), self.task)),
        }
    }
}

/// Keeps ten times each number, and emits that from a timer, unless its option `is_broken` is set.
#[derive(Default)]
struct Alarm {
    state: State,
    is_broken: bool,
}

impl Bolt for Alarm {
    fn open(&mut self, context: &Context) -> Result {
        (self.state, self.is_broken) = (context.state(), context.option("is_broken")?);
        Ok(())
    }

    fn process(&mut self, tuple: &Tuple, _: &mut Output) -> Result {
        self.state.value("kept").set(tuple.get::<i64>(0)? * 10)?;
        self.state.set_timer(Time::now())
    }

    fn timer(&mut self, timer: &Tuple, out: &mut Output) -> Result {
        if self.is_broken {
            return Err(Error::reject("it is broken"));
        }
        out.emit((timer.get::<i64>(0)?, self.state.value("kept").get::<i64>()?))
    }
}
