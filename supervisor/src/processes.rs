//! Runs workers as processes. Each worker has a folder, named for its worker slot, with a lock and
//! a log.
//!
//! Workers do not end with the supervisor. A supervisor that restarts finds them by their locks.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use gale_proto::{Locator, WorkerSlot};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::backoff::Backoff;
use crate::{Lock, Workers, log_shipper};

/// A worker locks `LOCK_FILE` and writes `LOG_FILE`, which it renames to `OLD_LOG_FILE` when the
/// log is full.
pub const LOCK_FILE: &str = "lock";
pub const LOG_FILE: &str = "log";
pub const OLD_LOG_FILE: &str = "log.1";

/// How often to look at workers that are not this process's children, and so send no signal.
const POLL: Duration = Duration::from_millis(100);

/// Makes the command for a slot's worker, given its folder.
type Launch = Box<dyn Fn(&WorkerSlot, &Path) -> Command + Send>;

pub struct Processes {
    folder: PathBuf,
    launch: Launch,
    name: String,
    nimbus: Locator,
    workers: BTreeMap<u64, Process>,
    /// The children that have been killed and not yet waited for.
    dying: Vec<Child>,
    children: Signal,
    log_shippers: JoinSet<()>,
}

struct Process {
    worker_slot: WorkerSlot,
    folder: PathBuf,
    child: Option<Child>,
    state: State,
    backoff: Backoff,
    /// Dropping this sender tells the log shipper to finish and remove the folder.
    _is_wanted: watch::Sender<()>,
}

enum State {
    Running { since: Instant },
    Down { until: Instant, exit: Option<String> },
}

impl Processes {
    /// Takes over the workers that an earlier supervisor left in `folder`.
    pub fn open(
        folder: PathBuf,
        name: String,
        nimbus: Locator,
        launch: Launch,
    ) -> io::Result<Self> {
        fs::create_dir_all(&folder)?;
        let found: Vec<WorkerSlot> =
            fs::read_dir(&folder)?.flatten().filter_map(|it| slot_of(&it.path())).collect();
        let (workers, dying, log_shippers) = Default::default();
        let children = signal(SignalKind::child())?;
        let mut processes =
            Self { folder, launch, name, nimbus, workers, dying, children, log_shippers };
        found.iter().for_each(|worker_slot| processes.add(worker_slot));
        Ok(processes)
    }

    fn add(&mut self, worker_slot: &WorkerSlot) {
        let folder = self
            .folder
            .join(format!("{}.{}.{:016x}", worker_slot.topology, worker_slot.slot, worker_slot.id));
        let (is_wanted, watched) = watch::channel(());
        let (name, nimbus) = (self.name.clone(), self.nimbus.clone());
        self.log_shippers.spawn(log_shipper::ship(
            folder.clone(),
            worker_slot.clone(),
            name,
            nimbus,
            watched,
        ));
        let process = Process {
            worker_slot: worker_slot.clone(),
            folder,
            child: None,
            state: State::Down { until: Instant::now(), exit: None },
            backoff: Backoff::default(),
            _is_wanted: is_wanted,
        };
        self.workers.insert(worker_slot.id, process);
    }
}

impl Workers for Processes {
    fn reconcile(&mut self, wanted: Option<&[WorkerSlot]>) {
        while self.log_shippers.try_join_next().is_some() {}
        self.dying.retain_mut(|child| matches!(child.try_wait(), Ok(None)));
        let Some(wanted) = wanted else { return };
        for (_, process) in self.workers.extract_if(.., |_, it| !wanted.contains(&it.worker_slot)) {
            self.dying.extend(process.stop());
        }
        // The topology's name becomes part of a path. Names are checked at submission, and again
        // here in case Nimbus is an impostor.
        for worker_slot in
            wanted.iter().filter(|worker_slot| !worker_slot.topology.contains(['/', '.']))
        {
            if !self.workers.contains_key(&worker_slot.id) {
                self.add(worker_slot);
            }
        }
        self.workers.values_mut().for_each(|process| process.keep_running(&self.launch));
    }

    async fn changed(&mut self) {
        let needs_polling = self.workers.values().any(|process| process.child.is_none());
        tokio::select! {
            _ = self.children.recv() => {}
            () = tokio::time::sleep(POLL), if needs_polling => {}
        }
    }

    fn exits(&self) -> BTreeMap<u64, String> {
        let exit = |process: &Process| match &process.state {
            State::Down { exit, .. } => Some((process.worker_slot.id, exit.clone()?)),
            State::Running { .. } => None,
        };
        self.workers.values().filter_map(exit).collect()
    }
}

impl Process {
    fn keep_running(&mut self, launch: &Launch) {
        let exit = match self.child.as_mut().map(Child::try_wait) {
            Some(Ok(None)) => return,
            Some(Ok(Some(status))) => Some(status),
            Some(Err(_)) | None => None,
        };
        self.child = None;
        if Lock::holder(&self.folder.join(LOCK_FILE)).is_some() {
            if matches!(self.state, State::Down { .. }) {
                self.state = State::Running { since: Instant::now() };
            }
            return;
        }
        match (&self.state, exit) {
            // A clean exit means that Nimbus has dismissed the worker, and is about to withdraw the
            // assignment too.
            (State::Running { .. }, Some(status)) if status.success() => {
                self.state =
                    State::Down { until: Instant::now() + Duration::from_secs(1), exit: None };
            }
            (State::Running { since }, _) => {
                let how = exit.map(|status| format!(" ({status})")).unwrap_or_default();
                self.mark_down(format!("has stopped{how}"), since.elapsed());
            }
            (State::Down { .. }, _) => {}
        }
        if matches!(self.state, State::Down { until, .. } if until <= Instant::now()) {
            match self.start(launch) {
                Ok(child) => {
                    tracing::info!(
                        task = &*self.worker_slot.topology,
                        "started a worker in slot {}, pid {}",
                        self.worker_slot.slot,
                        child.id()
                    );
                    (self.child, self.state) =
                        (Some(child), State::Running { since: Instant::now() });
                }
                Err(error) => self.mark_down(format!("cannot start ({error})"), Duration::ZERO),
            }
        }
    }

    fn mark_down(&mut self, exit: String, ran_for: Duration) {
        tracing::warn!(
            task = &*self.worker_slot.topology,
            "the worker in slot {} {exit}",
            self.worker_slot.slot
        );
        let line = format!("{:.6} warning: the worker {exit}\n", jiff::Timestamp::now());
        self.log().and_then(|mut log| log.write_all(line.as_bytes())).ok();
        self.state =
            State::Down { until: Instant::now() + self.backoff.after(ran_for), exit: Some(exit) };
    }

    /// Starts the worker in a process group of its own, so that a Ctrl-C meant for the supervisor
    /// does not reach the worker.
    fn start(&self, launch: &Launch) -> io::Result<Child> {
        let (log, mut command) = (self.log()?, launch(&self.worker_slot, &self.folder));
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).process_group(0).spawn()
    }

    fn log(&self) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        OpenOptions::new().append(true).create(true).open(self.folder.join(LOG_FILE))
    }

    /// Kills a worker that belongs to no plan, and so has nothing to finish. Returns the child to
    /// wait for.
    fn stop(mut self) -> Option<Child> {
        tracing::info!(
            task = &*self.worker_slot.topology,
            "slot {} is free again",
            self.worker_slot.slot
        );
        self.child.iter_mut().for_each(|child| drop(child.kill()));
        if let Some(pid) = Lock::holder(&self.folder.join(LOCK_FILE)) {
            // SAFETY: `kill` takes no pointers. Only this slot's worker takes that lock.
            unsafe { libc::kill(pid, libc::SIGKILL) };
        }
        self.child
    }
}

fn slot_of(folder: &Path) -> Option<WorkerSlot> {
    let [topology, slot, id] =
        Vec::from_iter(folder.file_name()?.to_str()?.split('.')).try_into().ok()?;
    Some(WorkerSlot {
        topology: topology.into(),
        slot: slot.parse().ok()?,
        id: u64::from_str_radix(id, 16).ok()?,
    })
}
