//! Turns Ctrl-C and SIGTERM into requests to stop.

use std::io;
use std::time::{Duration, Instant};

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{Receiver, channel};

/// Signals this close together are one request. `timeout` signals its child and then its whole
/// process group, and wrappers such as `npm run` pass on a Ctrl-C that the terminal has sent too.
const DEBOUNCE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Interrupt,
    Terminate,
}

/// Receives Ctrl-C and SIGTERM. Once this value is made, those signals no longer end the process.
pub struct StopSignals(Receiver<Stop>);

impl StopSignals {
    /// Signals are timed on the control thread, so that a busy caller cannot make a duplicate look
    /// like a second request.
    pub fn new() -> io::Result<Self> {
        let control = crate::process::control_runtime()?;
        let _entered = control.enter();
        let (mut interrupts, mut terminations) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let (sender, requests) = channel(2);
        control.spawn(async move {
            let mut last: Option<Instant> = None;
            loop {
                let stop = tokio::select! {
                    _ = interrupts.recv() => Stop::Interrupt,
                    _ = terminations.recv() => Stop::Terminate,
                };
                if last.is_none_or(|last| last.elapsed() > DEBOUNCE) {
                    last = Some(Instant::now());
                    sender.try_send(stop).ok();
                }
            }
        });
        Ok(Self(requests))
    }

    pub async fn next(&mut self) -> Stop {
        self.0.recv().await.unwrap_or(Stop::Terminate)
    }
}
