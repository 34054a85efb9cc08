//! The messages, ids and gRPC plumbing that Gale's daemons share.

mod activity;
mod ids;
mod topology;
pub mod transport;

#[allow(clippy::all)]
mod generated {
    tonic::include_proto!("gale.v1");
}

pub use activity::Latencies;
pub use generated::*;
pub use ids::{Epoch, TaskId};

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Active => "active",
            Self::Inactive => "inactive",
            Self::Finished => "finished",
            Self::Failed => "failed",
            Self::Killed => "killed",
        }
    }

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Finished | Self::Failed | Self::Killed)
    }
}
