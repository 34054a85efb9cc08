//! One worker's life: it asks Nimbus for its orders, follows them, and reports.

mod crew;
mod recipes;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use gale_operator::Catalogue;
use gale_proto::coordination_client::CoordinationClient;
use gale_proto::{Assignment, Epoch, Orders, Phase, Stage, WorkerReport, transport};
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval};
use tokio_stream::wrappers::WatchStream;
use tonic::Streaming;
use tonic::transport::Channel;

pub(crate) use self::crew::{Crew, Trouble};
use crate::graph::Graph;

/// How often counts go to Nimbus, if they have changed.
const REPORT_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
pub enum SessionError {
    #[error("lost Nimbus: {}", .0.message())]
    Nimbus(#[from] tonic::Status),
    #[error("Nimbus gave no plan")]
    NoPlan,
}

pub struct Worker {
    pub assignment: Assignment,
    pub nimbus: Channel,
    pub catalogue: Catalogue,
    /// Where to listen for other workers. The only worker of a plan opens no port.
    pub listen: IpAddr,
}

/// The two directions of a worker's stream with Nimbus.
struct Session {
    /// Each report is whole, so only the latest need be sent.
    report: watch::Sender<WorkerReport>,
    orders: Streaming<Orders>,
}

impl Worker {
    /// Runs its share of the plan until Nimbus says to stop.
    pub async fn run(self) -> Result<(), SessionError> {
        let (assignment, pid) = (Some(self.assignment.clone()), std::process::id());
        let (report, reports) =
            watch::channel(WorkerReport { assignment, pid, ..Default::default() });
        let mut nimbus = CoordinationClient::new(self.nimbus.clone());
        let orders = nimbus.work(WatchStream::new(reports)).await?.into_inner();
        let mut session = Session { report, orders };

        let first = session.orders.message().await?.ok_or(SessionError::NoPlan)?;
        if first.phase() != Phase::Stop
            && let Err(trouble) = self.work(first, &mut session).await?
        {
            session.complain(trouble);
        }
        session.report.send_modify(|report| report.set_stage(Stage::Stopped));
        // Nimbus ends the stream once it has that report.
        while session.orders.message().await?.is_some() {}
        Ok(())
    }

    async fn work(
        &self,
        first: Orders,
        session: &mut Session,
    ) -> Result<Result<(), Trouble>, SessionError> {
        let (topology, plan) = first.topology.zip(first.plan).ok_or(SessionError::NoPlan)?;
        let graph = Arc::new(Graph::new(&topology, &plan));
        let me = self.assignment.worker as usize;
        let prepare = async {
            let recipes =
                recipes::gather(&topology, &graph, me, &self.catalogue, &self.nimbus).await?;
            let crew = Crew::open(graph.clone(), recipes).await?;
            let listener = (plan.workers.len() > 1)
                .then(|| transport::listen(SocketAddr::new(self.listen, 0)));
            let listener = listener.transpose().map_err(|error| {
                Trouble::Error(format!(
                    "cannot listen for other workers on {}: {error}",
                    self.listen
                ))
            })?;
            Ok((crew, listener))
        };
        // Nothing but an order to stop can come before this worker is ready.
        let (mut crew, listener) = tokio::select! {
            prepared = prepare => match prepared {
                Ok(prepared) => prepared,
                Err(trouble) => return Ok(Err(trouble)),
            },
            orders = session.next_orders() => return orders.map(|_| Ok(())),
        };
        session.report.send_modify(|report| {
            report.address = listener.as_ref().map(|(_, at)| at.to_string()).unwrap_or_default();
            report.set_stage(Stage::Ready);
        });

        let orders = session.next_orders().await?;
        if orders.phase() != Phase::Stop {
            crew.start(
                Epoch(plan.epoch),
                &orders.addresses,
                listener.map(|(incoming, _)| incoming),
            );
            session.supervise(&mut crew, orders.phase()).await?;
            crew.stop().await;
            session.count(&crew);
        }
        Ok(Ok(()))
    }
}

impl Session {
    /// Follows orders and reports on the tasks, until told to stop.
    async fn supervise(&mut self, crew: &mut Crew, mut phase: Phase) -> Result<(), SessionError> {
        let mut ticks = interval(REPORT_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut is_watching = true;
        while phase != Phase::Stop {
            if phase == Phase::Drain {
                crew.drain();
            }
            tokio::select! {
                orders = self.next_orders() => phase = orders?.phase(),
                _ = ticks.tick() => self.count(crew),
                news = crew.watch(), if is_watching => {
                    self.count(crew);
                    match news {
                        Ok(()) => self.report.send_modify(|report| report.set_stage(Stage::Ended)),
                        Err(trouble) => {
                            is_watching = false;
                            self.complain(trouble);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// The next orders past `Prepare`.
    async fn next_orders(&mut self) -> Result<Orders, SessionError> {
        loop {
            let orders = self.orders.message().await?.ok_or(SessionError::NoPlan)?;
            if orders.phase() != Phase::Prepare {
                return Ok(orders);
            }
        }
    }

    fn count(&self, crew: &Crew) {
        let activity = crew.activity();
        self.report.send_if_modified(|report| {
            std::mem::replace(&mut report.activity, activity) != report.activity
        });
    }

    fn complain(&self, trouble: Trouble) {
        self.report.send_modify(|report| match trouble {
            Trouble::Error(error) => report.error = Some(error),
            Trouble::ReaderLeft => report.reader_left = true,
        });
    }
}
