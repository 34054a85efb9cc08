//! What every spout must do.

use std::fs;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::Duration;

use gale_testbed::{Process, wait_for};

use super::job::{Job, STEPS, Step, goes_on_until};
use super::{FAULT_TIME, Fault, GUARANTEES, Peer, check, numbers};

pub trait Source: Peer {
    /// Tries once to add a record for each line, and says how the peer took that.
    fn offer(&mut self, lines: &str) -> Offer;

    /// Whether the spout emits a table's changes, which takes `exactly-once` and one task.
    fn is_table(&self) -> bool {
        false
    }

    /// A bolt without which the peer would wait for ever.
    fn companion(&self) -> &'static str {
        ""
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Offer {
    Taken,
    /// The client was told that a record is wrong.
    Refused,
    /// The client must send them again, as when the spout is not listening.
    Failed,
}

pub fn hold_to_contract(source: &mut dyn Source) {
    for guarantee in GUARANTEES.into_iter().skip(source.is_table().into()) {
        let scenarios: [(_, fn(Trial)); 6] = [
            ("outages", outages_are_waited_out),
            ("one bad record", a_bad_record_is_one_dead_letter_or_is_refused),
            ("stops", a_stop_loses_and_repeats_nothing),
            ("interruptions", an_interruption_at_any_step_keeps_the_guarantee),
            ("moves", a_move_loses_and_repeats_nothing),
            ("replacement", a_new_peer_is_read_whole_or_the_run_fails),
        ];
        for (name, scenario) in scenarios {
            eprintln!("{guarantee}: {name}");
            scenario(Trial::new(source.begin(), source, guarantee));
        }
        eprintln!("{guarantee}: all refused");
        a_fault_of_the_whole_peer_blames_no_record(Trial::new(
            source.begin_restricted(),
            source,
            guarantee,
        ));
    }
}

/// From the source into `out.jsonl`.
struct Trial<'a> {
    feed: Feed<'a>,
    job: Job,
    stated: String,
}

struct Feed<'a> {
    source: Mutex<&'a mut dyn Source>,
    /// The source has taken the numbers below this.
    count: AtomicI64,
}

impl Feed<'_> {
    fn offer(&self, lines: &str) -> Offer {
        let once = || self.source.lock().unwrap().offer(lines);
        wait_for("the source", || Some(once()).filter(|it| *it != Offer::Failed))
    }

    fn offer_more(&self, more: i64) {
        let first = self.count();
        let lines = String::from_iter((first..first + more).map(|n| format!("{{\"n\":{n}}}\n")));
        assert_eq!(self.offer(&lines), Offer::Taken);
        self.count.store(first + more, Ordering::Relaxed);
    }

    /// Offers records all the while. The topology must be running when `work` returns.
    fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        let is_done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    self.offer_more(50);
                    std::thread::sleep(Duration::from_millis(20));
                }
            });
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            is_done.store(true, Ordering::Relaxed);
            result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn count(&self) -> i64 {
        self.count.load(Ordering::Relaxed)
    }
}

fn arrived(job: &Job) -> Vec<i64> {
    numbers(&fs::read_to_string(job.scratch.path("out.jsonl")).unwrap_or_default())
}

/// Waits for a record that was offered after this call began.
#[track_caller]
fn await_news(feed: &Feed, job: &Job) {
    // An offer that is under way may have arrived in part.
    let before = arrived(job).into_iter().map(|n| n + 1).fold(feed.count(), i64::max);
    wait_for("new records", || arrived(job).iter().any(|n| *n >= before).then_some(()));
}

impl<'a> Trial<'a> {
    fn new(keys: String, source: &'a mut dyn Source, guarantee: &str) -> Self {
        let (tasks, input) = match source.is_table() {
            true => ("1", "{ from: tested, changes: true }"),
            false => ("\"${tasks}\"", "tested"),
        };
        let components = format!(
            r#"spouts:
  tested: {{ {keys}, parallelism: {tasks}, emits: {{ n: int }} }}
bolts:
  save: {{ use: file, with: {{ path: OUT }}, inputs: [{input}] }}"#
        );
        let job = Job::new(guarantee, input, &components);
        job.add_bolt(source.companion());
        let out = format!("{:?}", job.scratch.path("out.jsonl"));
        job.scratch.write("topology.yaml", job.scratch.read("topology.yaml").replace("OUT", &out));
        let feed = Feed { source: source.into(), count: AtomicI64::new(0) };
        Self { feed, stated: job.stated_guarantee("sources"), job }
    }

    fn source(&mut self) -> &mut dyn Source {
        *self.feed.source.get_mut().unwrap()
    }

    /// Offers more, and waits until those have arrived.
    #[track_caller]
    fn pass_more(&self) {
        self.feed.offer_more(100);
        let last = self.feed.count() - 100..self.feed.count();
        wait_for("the records", || {
            let arrived = arrived(&self.job);
            last.clone().all(|n| arrived.contains(&n)).then_some(())
        });
    }

    #[track_caller]
    fn finish(&self, run: Process, guarantee: &str) {
        self.pass_more();
        if guarantee != "at-most-once" {
            let count = self.feed.count() as usize;
            wait_for("every record", || (arrived(&self.job).len() >= count).then_some(()));
        }
        run.signal(libc::SIGINT);
        run.wait().ok();
        check(guarantee, arrived(&self.job), self.feed.count());
    }
}

fn outages_are_waited_out(mut trial: Trial) {
    let is_down = trial.source().has(Fault::Down);
    if is_down {
        trial.source().inflict(Fault::Down);
    }
    let run = trial.job.start(&[]);
    if is_down {
        std::thread::sleep(FAULT_TIME);
        trial.source().heal(Fault::Down);
    }
    for fault in [Fault::Frozen, Fault::Down] {
        trial.pass_more();
        trial.source().suffer(fault);
    }
    trial.finish(run, "exactly-once");
}

fn a_bad_record_is_one_dead_letter_or_is_refused(trial: Trial) {
    let run = trial.job.start(&[]);
    trial.pass_more();
    let is_refused = trial.feed.offer("{\"n\":\"seven\"}\n") == Offer::Refused;
    if !is_refused {
        trial.job.scratch.wait_for("letters.jsonl", "}\n");
    }
    trial.finish(run, "exactly-once");
    assert_eq!(trial.job.letters().len(), usize::from(!is_refused));
}

fn a_fault_of_the_whole_peer_blames_no_record(mut trial: Trial) {
    if !trial.source().has(Fault::RefusesAll) {
        return;
    }
    trial.feed.offer_more(100);
    trial.source().inflict(Fault::RefusesAll);
    let mut run = trial.job.start(&[]);
    goes_on_until(&mut run, |run| run.stderr().contains("waits to retry"));
    drop(run);
    trial.source().heal(Fault::RefusesAll);
    trial.finish(trial.job.start(&[]), &trial.stated);
    assert!(trial.job.letters().is_empty());
}

/// Even a spout that promises less hands over all that it has received.
fn a_stop_loses_and_repeats_nothing(trial: Trial) {
    let run = trial.feed.during(|| {
        for tasks in [1, 2, 1] {
            let run = trial.job.start(&[&format!("--set=tasks={tasks}")]);
            await_news(&trial.feed, &trial.job);
            run.signal(libc::SIGTERM);
            run.wait().ok();
        }
        trial.job.start(&[])
    });
    trial.finish(run, "exactly-once");
}

fn an_interruption_at_any_step_keeps_the_guarantee(mut trial: Trial) {
    let Trial { feed, job, .. } = &mut trial;
    let run = feed.during(|| {
        // The feed needs the peer, so the peer is not frozen here but in the outages.
        let steps = STEPS.into_iter().filter(|step| *step != Step::Waiting);
        let ways = steps.flat_map(|step| [(step, libc::SIGKILL), (step, libc::SIGTERM)]);
        for ((step, signal), tasks) in ways.zip([2, 1].into_iter().cycle()) {
            let run = job.start(&["--drain-timeout=0.3", &format!("--set=tasks={tasks}")]);
            await_news(feed, job);
            job.interrupt(run, step, signal, |_| {});
        }
        job.start(&[])
    });
    trial.finish(run, &trial.stated);
}

fn a_move_loses_and_repeats_nothing(trial: Trial) {
    let cluster = trial.job.submit(*trial.feed.source.lock().unwrap());
    let more =
        if trial.feed.source.lock().unwrap().is_table() { "-etested=1" } else { "-etested=2" };
    trial.feed.during(|| {
        for change in [[more, "-w2"], ["-etested=1", "-w1"]] {
            await_news(&trial.feed, &trial.job);
            cluster.gale(&[&["rebalance", "contract"], &change[..]].concat()).ok();
        }
    });
    trial.pass_more();
    cluster.gale(&["kill", "contract"]).ok();
    check("exactly-once", arrived(&trial.job), trial.feed.count());
}

/// The new peer has more records than the old one had, so a saved position would fit in it.
fn a_new_peer_is_read_whole_or_the_run_fails(mut trial: Trial) {
    if !trial.source().has(Fault::Replaced) {
        return;
    }
    trial.finish(trial.job.start(&[]), "exactly-once");
    trial.source().inflict(Fault::Replaced);
    trial.feed.offer_more(1000);
    let (mut run, last) = (trial.job.start(&[]), trial.feed.count() - 1);
    if goes_on_until(&mut run, |_| arrived(&trial.job).contains(&last)) {
        trial.finish(run, "exactly-once");
    } else {
        run.wait().said("error: tested[");
        check("exactly-once", arrived(&trial.job), 100);
    }
}
