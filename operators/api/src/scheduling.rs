//! Cooperative scheduling: sharing threads among tasks that are always ready to run.

use std::future::poll_fn;
use std::task::Poll;

/// How many tasks a thread may run before it looks at timers, sockets and tasks woken from other
/// threads. Give this to each runtime as its `event_interval` and `global_queue_interval`, since
/// tokio's defaults suit tasks that take microseconds.
pub const EVENT_INTERVAL: u32 = 2;

/// Yields to the back of the run queue, from where an idle thread can steal the task. No thread can
/// steal a task after tokio's `yield_now`, so that task would wait for the very task that it has
/// just fed.
pub async fn yield_now() {
    let mut has_waited = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
