//! The conformance guest, of which the other languages' are ports.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use gale_sdk::http::{HttpError, Request};
use gale_sdk::{
    BatchBolt, Bolt, Context, Decimal, Error, Held, Next, Output, Positions, Result, Spout, State,
    Time, Tuple, Value, log,
};

gale_sdk::export!(Echo, Shout, Obey, Batches, Numbers, Keep);

/// Reads changes and emits them.
#[derive(Default)]
struct Shout;

impl Bolt for Shout {
    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        let word = tuple.get::<&str>("line")?.to_uppercase();
        out.emit((word, tuple.get::<i64>("count")?, tuple.get::<&str>("_op")?))
    }
}

#[derive(Default)]
struct Echo;

impl Bolt for Echo {
    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        let (name, value): (&str, Value) = (tuple.get("name")?, tuple.get("value")?);
        out.emit((name, &value))?;
        // By its name, since not every language can tell a whole float from an int.
        if name.starts_with("float") {
            return out.to("floats").emit((name, -tuple.get::<f64>("value")?));
        }
        if let Value::Decimal(value) = &value {
            out.to("floats").emit((name, value))?;
            return out.to("decimals").emit((name, value.checked_add(&Decimal::new(1, 2))?));
        }
        let twisted = match value {
            Value::Bool(value) => (!value).into(),
            Value::Int(n) => (if n > 0 { n - 1 } else { n + 1 }).into(),
            Value::String(text) => text.chars().rev().collect::<String>().into(),
            Value::Bytes(bytes) => Value::Bytes(bytes.into_iter().rev().collect()),
            Value::Time(Time(micros)) => {
                Time(if micros > 0 { micros - 1 } else { micros + 1 }).into()
            }
            Value::List(items) => Value::List(items.into_iter().rev().collect()),
            Value::Map(entries) => Value::map(entries.into_iter().map(|(key, it)| (key + "!", it))),
            _ => "null".into(),
        };
        out.to("twisted").emit((name, twisted))
    }
}

/// Each line is a word, and perhaps a space and an argument.
#[derive(Default)]
struct Obey {
    context: String,
    said: u32,
    retries: u32,
    ticks: u32,
    has_failed: bool,
    held: Vec<Held>,
}

impl Bolt for Obey {
    fn open(&mut self, context: &Context) -> Result {
        let greeting = context.option::<Option<String>>("greeting")?.unwrap_or_default();
        if greeting == "refuse" {
            return Err(Error::fail("told not to open"));
        }
        let (topology, component) = (context.topology(), context.component());
        let (task, tasks) = (context.task(), context.tasks());
        let targets = context.direct_tasks_of("picked").unwrap_or(0);
        self.context = format!("{topology} {component} {task}/{tasks} {targets} {greeting}");
        Ok(())
    }

    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        let line: &str = tuple.get("line")?;
        let (order, argument) = line.split_once(' ').unwrap_or((line, ""));
        match order {
            "say" => {
                self.said += 1;
                out.emit((argument,))?;
            }
            "count" => out.emit((format!("said {}", self.said),))?,
            "side" => out.to("side").emit((argument,))?,
            "direct" => out.to("picked").direct(argument.parse()?).emit(("context",))?,
            "context" => {
                out.emit((format!("{} {}.{}", self.context, tuple.source(), tuple.stream()),))?
            }

            // The other languages throw or panic here.
            "throw" => return out.emit(("lost",)).and(Err(Error::fail("told to throw"))),
            "reject" => return out.emit(("lost",)).and(Err(Error::reject("told to reject"))),
            "retry" if self.retries < 3 => {
                self.retries += 1;
                return out.emit(("lost",)).and(Err(Error::retry("told to retry")));
            }
            "retry" => out.emit(("retried",))?,
            "fail-once" if !std::mem::replace(&mut self.has_failed, true) => {
                return Err(Error::fail("told to fail once"));
            }
            "fail-once" => out.emit(("passed",))?,

            "too-many" => out.emit(("a", "b"))?,
            "mistyped" => out.to("typed").emit(("seven",))?,
            "nowhere" => out.to("nowhere").emit(("a",))?,
            "undirected" => out.to("picked").emit(("a",))?,
            "no-field" => out.emit((tuple.get::<&str>("absent")?,))?,

            "hold" => self.held.push(out.hold(tuple)),
            "join" => {
                out.anchored(&self.held).emit((argument,))?;
                self.held.drain(..).for_each(|input| out.ack(input));
            }
            "fail-held" => self.held.drain(..).for_each(|input| out.fail(input, "failed late")),
            "reject-held" => {
                self.held.drain(..).for_each(|input| out.reject(input, "rejected late"))
            }
            "ack-held-and-reject" => {
                self.held.drain(..).for_each(|input| out.ack(input));
                return Err(Error::reject("told to reject"));
            }

            "log" => log::warn(argument),
            "print" => println!("{argument}"),
            "env" => out.emit((std::env::var(argument).unwrap_or("unset".into()),))?,
            "read" => {
                out.emit((std::fs::read_to_string(argument).unwrap_or("unreadable".into()),))?
            }
            // From the language's usual generator.
            "random" => out.emit((RandomState::new().hash_one(0).to_string(),))?,
            "clock" => out.emit(((Time::now().0 / 1_000_000).to_string(),))?,
            "get" => out.emit((fetch(Request::new("GET", argument)),))?,
            "gather" => {
                drop(Request::new("GET", argument.replace("/meet/", "/after/")).start());
                let urls = ["http://refused.test/"].into_iter().chain([argument; 40]);
                let results = gale_sdk::http::send_all(urls.map(gale_sdk::http::get), 64);
                out.emit((String::from_iter(
                    results.iter().map(|it| if it.is_ok() { '+' } else { '-' }),
                ),))?;
            }
            "hurry" => {
                let request = Request::new("GET", argument).timeout(Duration::from_millis(200));
                out.emit((fetch(request),))?;
            }
            "post" => out.emit((fetch(Request::new("POST", argument).body([0, 255, 128])),))?,
            _ => return Err(Error::reject("no such order")),
        }
        Ok(())
    }

    fn tick(&mut self, out: &mut Output) -> Result {
        self.ticks += 1;
        out.emit((format!("tick {}", self.ticks),))?;
        if self.ticks == 2 { Err(Error::fail("the second tick fails")) } else { Ok(()) }
    }

    fn flush(&mut self, out: &mut Output) -> Result {
        if !self.held.is_empty() {
            out.to("side").anchored(&self.held).emit((format!("flushed {}", self.held.len()),))?;
            self.held.drain(..).for_each(|input| out.ack(input));
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Output) -> Result {
        out.to("side").emit(("finished",))
    }
}

/// The status, one header, and the length and the sum of the body's bytes.
fn fetch(request: Request) -> String {
    match request.header("X-Question", "why").send() {
        Ok(response) => {
            let answer = response.header("X-Answer").unwrap_or("none");
            let sum: u64 = response.body.iter().copied().map(u64::from).sum();
            format!("{} {answer} {} {sum}", response.status, response.body.len())
        }
        Err(HttpError::Refused(cause)) => format!("refused: {cause}"),
        Err(cause) => format!("unanswered: {cause}"),
    }
}

#[derive(Default)]
struct Batches {
    size: usize,
    wait: Duration,
    retries: u32,
}

impl BatchBolt for Batches {
    fn open(&mut self, context: &Context) -> Result {
        self.size = context.option("size")?;
        self.wait = Duration::from_millis(context.option("wait_ms")?);
        Ok(())
    }

    fn size(&self) -> usize {
        self.size
    }

    fn wait(&self) -> Duration {
        self.wait
    }

    fn process_batch(&mut self, batch: &[Tuple], out: &mut Output) -> Result {
        let lines = batch.iter().map(|tuple| tuple.get("line")).collect::<Result<Vec<&str>>>()?;
        out.emit((lines.join(","),))?;
        for (tuple, line) in batch.iter().zip(lines) {
            match line {
                "throw" => return Err(Error::fail("told to throw")),
                "retry" if self.retries < 3 => {
                    self.retries += 1;
                    return Err(Error::retry("told to retry"));
                }
                "reject" => out.reject(tuple, "told to reject"),
                "alone" => out.anchored([tuple]).emit(("fail-once",))?,
                _ => {}
            }
        }
        Ok(())
    }
}

/// Emits `say N` under the id N up to `last`, but for 3, which fails once downstream, and 5, which
/// is unreadable. When every tuple has been acked, it says how many it was told of.
#[derive(Default)]
struct Numbers {
    n: i64,
    last: i64,
    open: i64,
    acked: i64,
    failed: i64,
    again: VecDeque<i64>,
}

impl Spout for Numbers {
    fn open(&mut self, context: &Context) -> Result {
        self.last = context.option("last")?;
        Ok(())
    }

    fn resume(&mut self, saved: &Positions) -> Result {
        self.n = saved.get("numbers")?.unwrap_or(0);
        Ok(())
    }

    fn positions(&self) -> Positions {
        Positions::new().with("numbers", self.n)
    }

    fn next(&mut self, out: &mut Output) -> Result<Next> {
        if let Some(id) = self.again.pop_front() {
            out.with_id(id).emit((format!("say {id} again"),))?;
            return Ok(Next::Wait(Duration::from_millis(5)));
        }
        if self.n == self.last && self.open > 0 {
            return Ok(Next::Idle);
        }
        if self.n == self.last {
            out.emit((format!("say acked {} failed {}", self.acked, self.failed),))?;
            return Ok(Next::Ended);
        }
        self.n += 1;
        match self.n {
            5 => out.unreadable(&[255, 5], "numbers:5", "not a number"),
            3 => out.with_id(3).emit(("fail-once",))?,
            n => out.with_id(n).emit((format!("say {n}"),))?,
        }
        self.open += i64::from(self.n != 5);
        Ok(Next::More)
    }

    fn ack(&mut self, _: i64) -> Result {
        (self.acked, self.open) = (self.acked + 1, self.open - 1);
        Ok(())
    }

    fn fail(&mut self, id: i64) -> Result {
        self.failed += 1;
        self.again.push_back(id);
        Ok(())
    }
}

/// Each of `steps` is a verb, and perhaps a name and arguments. It emits what they have read.
#[derive(Default)]
struct Keep {
    state: State,
    shared: State,
    /// The steps that go wrong only once, and have.
    spent: Vec<String>,
}

impl Bolt for Keep {
    fn open(&mut self, context: &Context) -> Result {
        (self.state, self.shared) = (context.state(), context.shared());
        Ok(())
    }

    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        let mut read = Vec::new();
        for step in tuple.get::<Vec<Vec<Value>>>("steps")? {
            if step[0].as_str() == Some("hold") {
                drop(out.hold(tuple));
            } else {
                read.extend(self.step(&step)?);
            }
        }
        out.emit((tuple.get::<Value>("key")?, read))
    }

    fn timer(&mut self, timer: &Tuple, out: &mut Output) -> Result {
        let seen: Value = self.state.value("a").get()?.unwrap_or_default();
        let sort = if timer.get("is_event_time")? { "event-timer" } else { "timer" };
        let read = vec![sort.into(), Value::Int(timer.get::<Time>("due")?.0), seen];
        out.emit((timer.get::<Value>("key")?, read))
    }
}

impl Keep {
    fn step(&mut self, step: &[Value]) -> Result<Option<Value>> {
        let at = |place: usize| step.get(place).unwrap_or(&Value::Null);
        let [verb, name, entry] = [0, 1, 2].map(|place| at(place).as_str().unwrap_or_default());
        let state = if name.starts_with("shared") { self.shared } else { self.state };
        let (mut value, mut list, mut map) = (state.value(name), state.list(name), state.map(name));
        if let Some(millis) = name.strip_prefix("for ") {
            let time = Duration::from_millis(millis.parse()?);
            (value, list, map) = (value.expiring(time), list.expiring(time), map.expiring(time));
        }
        let due = Time(at(1).as_int().unwrap_or_default());
        match verb {
            "get" => return Ok(Some(value.get()?.unwrap_or_default())),
            "items" => return Ok(Some(Value::List(list.items()?))),
            "length" => return Ok(Some(Value::Int(list.len()? as i64))),
            "entry" => return Ok(Some(map.get(entry)?.unwrap_or_default())),
            "entries" => return Ok(Some(Value::Map(map.entries()?))),
            "size" => return Ok(Some(Value::Int(map.len()? as i64))),
            "key" => return Ok(Some(Value::List(state.key()?))),
            "set" => value.set(at(2))?,
            "unset" => value.clear()?,
            "append" => list.append(at(2))?,
            "drop" => list.drop_first(at(2).as_int().unwrap_or_default() as usize)?,
            "empty" => list.clear()?,
            "put" => map.put(entry, at(3))?,
            "remove" => map.remove(entry)?,
            "wipe" => map.clear()?,
            "timer" => state.set_timer(due)?,
            "cancel" => state.cancel_timer(due)?,
            "event-timer" => state.set_event_timer(due)?,
            "event-cancel" => state.cancel_event_timer(due)?,
            "reject" => return Err(Error::reject("told to reject")),
            "fail" => return Err(Error::fail("told to fail")),
            _ if self.spent.iter().any(|spent| spent == name) => {}
            once => {
                self.spent.push(name.into());
                return Err(if once == "retry-once" {
                    Error::retry(name)
                } else {
                    Error::fail(name)
                });
            }
        }
        Ok(None)
    }
}
