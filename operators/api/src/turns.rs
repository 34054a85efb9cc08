//! Sharing threads among tasks that are always ready to run.

use std::future::poll_fn;
use std::task::Poll;

/// How many tasks a thread may run before it looks at timers, sockets and tasks woken from other
/// threads. A runtime must be given this, since tokio's own interval suits tasks of microseconds.
pub const TURNS_PER_LOOK: u32 = 2;

/// Goes to the back of the queue, from where an idle thread can take it. After tokio's `yield_now`
/// none can, so a task would wait for the very one that it has just fed.
pub async fn give_way() {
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
