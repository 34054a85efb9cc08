//! What every sink must do.

use std::cell::RefCell;
use std::time::Instant;

use gale_testbed::{Process, wait_for};

use super::job::{Job, STEPS, goes_on_until};
use super::{FAULT_TIME, Fault, GUARANTEES, Peer, check};

/// A peer that can refuse single records refuses those whose `note` has this many bytes.
pub const REFUSED_NOTE_BYTES: usize = 60_000;

const PER_SECOND: f64 = 500.0;

pub trait Sink: Peer {
    /// The `n` of each record that it has taken since `begin`, before any replacement too.
    fn received(&mut self) -> Vec<i64>;

    fn can_refuse_one(&self) -> bool;

    /// Like `begin`, for tuples that have the field `note` too.
    fn begin_with_notes(&mut self) -> String {
        self.begin()
    }

    /// Whether checkpoints go on while the peer is down.
    fn keeps_backlog(&self) -> bool {
        self.has(Fault::Down)
    }
}

pub fn hold_to_contract(sink: &mut dyn Sink) {
    for guarantee in GUARANTEES {
        let scenarios: [(_, fn(Trial)); 4] = [
            ("outages", outages_are_waited_out),
            ("interruptions", an_interruption_at_any_step_keeps_the_guarantee),
            ("moves", a_move_loses_and_repeats_nothing),
            ("replacement", a_new_peer_gets_the_rest_or_the_run_fails),
        ];
        eprintln!("{guarantee}: one refused");
        a_refused_record_is_one_dead_letter(sink, guarantee);
        eprintln!("{guarantee}: all refused");
        a_fault_of_the_whole_peer_blames_no_record(Trial::new(
            sink.begin_restricted(),
            sink,
            guarantee,
        ));
        for (name, scenario) in scenarios {
            eprintln!("{guarantee}: {name}");
            scenario(Trial::new(sink.begin(), sink, guarantee));
        }
    }
    if sink.keeps_backlog() {
        eprintln!("exactly-once: backlogs");
        a_peer_that_is_down_holds_up_no_other_sink(Trial::new(sink.begin(), sink, "exactly-once"));
        a_savepoint_has_the_backlog_of_a_frozen_peer(Trial::new(
            sink.begin(),
            sink,
            "exactly-once",
        ));
    }
}

/// Numbers without end, into the sink.
struct Trial<'a> {
    sink: &'a mut dyn Sink,
    job: Job,
    stated: String,
    began: Instant,
}

impl<'a> Trial<'a> {
    fn new(keys: String, sink: &'a mut dyn Sink, guarantee: &str) -> Self {
        let components = format!(
            r#"spouts:
  rate: {{ use: rate, with: {{ per_second: "${{speed}}", count: "${{count}}" }}, emits: [n] }}
bolts:
  tested: {{ {keys}, parallelism: "${{tasks}}", inputs: [rate] }}"#
        );
        let job = Job::new(guarantee, "rate", &components);
        Self { stated: job.stated_guarantee("sinks"), sink, job, began: Instant::now() }
    }

    #[track_caller]
    fn await_more(&mut self, run: &mut Process) {
        let before = self.sink.received().len();
        assert!(goes_on_until(run, |_| self.sink.received().len() > before), "{}", run.stderr());
    }

    /// A count that the spout has yet to reach, and the flags that have it go there at once.
    fn far_end(&self) -> (i64, [String; 2]) {
        let count = (PER_SECOND * (self.began.elapsed().as_secs_f64() + 1.0)) as i64;
        (count, [format!("--set=count={count}"), "--set=speed=1000000".into()])
    }

    /// Runs to the end, and checks what has arrived.
    #[track_caller]
    fn finish(&mut self, guarantee: &str) {
        let (count, [end, speed]) = self.far_end();
        self.job.start(&[&end, &speed]).wait().ok();
        wait_for("the last record", || self.sink.received().contains(&(count - 1)).then_some(()));
        check(guarantee, self.sink.received(), count);
        assert_eq!(self.job.letters(), [(); 0].map(serde_json::Value::from));
    }
}

fn outages_are_waited_out(mut trial: Trial) {
    let is_down = trial.sink.has(Fault::Down);
    if is_down {
        trial.sink.inflict(Fault::Down);
    }
    let mut run = trial.job.start(&[]);
    if is_down {
        run.wait_to_say("waits to retry");
        trial.sink.heal(Fault::Down);
    }
    for fault in [Fault::Frozen, Fault::Down] {
        trial.await_more(&mut run);
        trial.sink.suffer(fault);
    }
    trial.await_more(&mut run);
    run.signal(libc::SIGINT);
    run.wait().ok();
    trial.finish(&trial.stated.clone());
}

/// The second run inherits a backlog, and neither run ever reaches the peer.
fn a_peer_that_is_down_holds_up_no_other_sink(mut trial: Trial) {
    trial.sink.inflict(Fault::Down);
    for tasks in ["--set=tasks=2", "--set=tasks=1"] {
        let _run = trial.job.start(&[tasks]);
        trial.job.await_other_sink();
    }
    trial.sink.heal(Fault::Down);
    trial.finish("exactly-once");
}

fn a_savepoint_has_the_backlog_of_a_frozen_peer(mut trial: Trial) {
    let cluster = trial.job.submit(trial.sink);
    wait_for("a record", || (!trial.sink.received().is_empty()).then_some(()));
    trial.sink.inflict(Fault::Frozen);
    trial.job.await_other_sink();
    cluster.gale(&["savepoint", "contract", "running"]).ok();
    cluster.gale(&["kill", "contract", "-w0.1"]).ok();
    // The second topology never reaches the peer either, and passes the backlog on after its end.
    cluster.gale(&["submit", "--from=running"]).ok();
    trial.job.await_other_sink();
    cluster.gale(&["kill", "contract", "-w0.1"]).ok();
    cluster.gale(&["savepoint", "contract", "saved"]).ok();
    trial.sink.heal(Fault::Frozen);
    let (count, [end, speed]) = trial.far_end();
    cluster.gale(&["submit", "--from=saved", &end, &speed]).ok();
    cluster.gale(&["wait", "contract"]).ok();
    wait_for("the last record", || trial.sink.received().contains(&(count - 1)).then_some(()));
    check(&trial.stated, trial.sink.received(), count);
}

/// The first is refused early, and the second in the last commit, after the input has ended.
fn a_refused_record_is_one_dead_letter(sink: &mut dyn Sink, guarantee: &str) {
    if !sink.can_refuse_one() {
        return;
    }
    let (refused, mut rng) = ([7, 299], fastrand::Rng::with_seed(1));
    let long = String::from_iter((0..REFUSED_NOTE_BYTES).map(|_| rng.alphanumeric()));
    let line = |n: i64| {
        format!("{{\"n\":{n},\"note\":\"{}\"}}\n", if refused.contains(&n) { &long } else { "" })
    };
    let components = format!(
        r#"spouts:
  typed: {{ use: file, with: {{ path: "-", format: jsonl }}, emits: [n, note] }}
bolts:
  tested: {{ {}, inputs: [typed] }}"#,
        sink.begin_with_notes()
    );
    let job = Job::new(guarantee, "typed", &components);
    let mut run = job.start(&[]);
    run.type_in(&String::from_iter((0..100).map(line)));
    job.scratch.wait_for("letters.jsonl", "}\n");
    run.type_in(&String::from_iter((100..300).map(line)));
    run.end_input().ok();

    let letters = job.letters();
    assert_eq!(letters.len(), refused.len());
    for letter in letters {
        assert_eq!(
            (&letter["component"], &letter["reason"]),
            (&"tested".into(), &"rejected".into())
        );
        assert!(letter.to_string().len() > REFUSED_NOTE_BYTES, "the letter lacks its record");
    }
    check("exactly-once", [sink.received(), refused.into()].concat(), 300);
}

fn a_fault_of_the_whole_peer_blames_no_record(mut trial: Trial) {
    if !trial.sink.has(Fault::RefusesAll) {
        return;
    }
    let mut run = trial.job.start(&[]);
    trial.await_more(&mut run);
    trial.sink.inflict(Fault::RefusesAll);
    goes_on_until(&mut run, |run| run.stderr().contains("waits to retry"));
    std::thread::sleep(FAULT_TIME);
    drop(run);
    trial.sink.heal(Fault::RefusesAll);
    trial.finish(&trial.stated.clone());
}

/// Each run has another number of tasks than the last, so staged output changes hands.
fn an_interruption_at_any_step_keeps_the_guarantee(mut trial: Trial) {
    let ways = STEPS.into_iter().flat_map(|step| [(step, libc::SIGKILL), (step, libc::SIGTERM)]);
    for ((step, signal), tasks) in ways.zip([2, 1, 3].into_iter().cycle()) {
        let mut run = trial.job.start(&["--drain-timeout=0.3", &format!("--set=tasks={tasks}")]);
        trial.await_more(&mut run);
        let sink = RefCell::new(&mut *trial.sink);
        trial.job.interrupt(run, step, signal, |is_frozen| match sink.borrow_mut() {
            sink if !sink.has(Fault::Frozen) => {}
            mut sink if is_frozen => sink.inflict(Fault::Frozen),
            mut sink => sink.heal(Fault::Frozen),
        });
    }
    trial.finish(&trial.stated.clone());
}

/// With no fault, even a sink that promises less gets each record once.
fn a_move_loses_and_repeats_nothing(trial: Trial) {
    let cluster = trial.job.submit(trial.sink);
    for change in [["-etested=3", "-w2"], ["-etested=1", "-w1"]] {
        let before = trial.sink.received().len();
        wait_for("more records", || (trial.sink.received().len() > before).then_some(()));
        cluster.gale(&[&["rebalance", "contract"], &change[..]].concat()).ok();
    }
    let (count, [end, speed]) = trial.far_end();
    cluster.gale(&["submit", "--update", &end, &speed]).ok();
    cluster.gale(&["wait", "contract"]).ok();
    wait_for("every record", || (trial.sink.received().len() >= count as usize).then_some(()));
    check("exactly-once", trial.sink.received(), count);
}

/// A commit that was in doubt may reach both the old peer and the new one.
fn a_new_peer_gets_the_rest_or_the_run_fails(mut trial: Trial) {
    if !trial.sink.has(Fault::Replaced) {
        return;
    }
    let mut run = trial.job.start(&[]);
    trial.await_more(&mut run);
    run.signal(libc::SIGSTOP);
    trial.sink.inflict(Fault::Replaced);
    let before = trial.sink.received().len();
    run.signal(libc::SIGCONT);
    if !goes_on_until(&mut run, |_| trial.sink.received().len() > before + 100) {
        run.wait().said("error: tested[");
        return assert!(trial.job.letters().is_empty());
    }
    run.signal(libc::SIGINT);
    run.wait().ok();
    trial.finish(&trial.stated.replace("exactly-once", "at-least-once"));
}
