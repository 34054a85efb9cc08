//! What supervisors and workers ask of Nimbus.

use gale_proto::coordination_server::Coordination;
use gale_proto::{
    Assignment, Assignments, Chunk, ModuleHash, Offer, Orders, WorkerReport, transport,
};
use gale_storage::StorageError;
use tonic::{Request, Response, Result, Status, Streaming};

use super::{Nimbus, Updates, View};

#[tonic::async_trait]
impl Coordination for Nimbus {
    type SuperviseStream = Updates<Assignments>;
    type WorkStream = Updates<Orders>;
    type GetModuleStream = tokio_stream::Iter<std::vec::IntoIter<Result<Chunk>>>;

    async fn supervise(&self, request: Request<Offer>) -> Result<Response<Self::SuperviseStream>> {
        let name = request.get_ref().supervisor.clone();
        let result = self.0.cluster.lock().await.offer(request.into_inner()).await;
        self.announce(result)?;
        Ok(Response::new(self.follow(move |cluster| View::Current(cluster.assignments(&name)))))
    }

    async fn work(
        &self,
        request: Request<Streaming<WorkerReport>>,
    ) -> Result<Response<Self::WorkStream>> {
        let mut reports = request.into_inner();
        let first = reports.message().await?;
        let worker = first.as_ref().and_then(|report| report.assignment.clone());
        let worker =
            worker.ok_or_else(|| Status::invalid_argument("a worker must say which it is"))?;
        tokio::spawn(self.clone().take_reports(worker.clone(), first, reports));
        let mut is_first = true;
        Ok(Response::new(self.follow(move |cluster| {
            let lifecycle = cluster.topology(&worker.topology);
            let orders = lifecycle.and_then(|it| it.orders(&worker, std::mem::take(&mut is_first)));
            orders.map_or(View::Gone, View::Current)
        })))
    }

    async fn get_module(
        &self,
        request: Request<ModuleHash>,
    ) -> Result<Response<Self::GetModuleStream>> {
        let module =
            self.0.modules.get(&request.get_ref().hash).await.map_err(|error| match error {
                StorageError::Missing(_) => Status::not_found(error.to_string()),
                StorageError::Damaged(_) => Status::data_loss(error.to_string()),
                StorageError::Store(_) => Status::unavailable(error.to_string()),
            })?;
        let chunks: Vec<_> = transport::chunks(&module).into_iter().map(Ok).collect();
        Ok(Response::new(tokio_stream::iter(chunks)))
    }
}

impl Nimbus {
    async fn take_reports(
        self,
        worker: Assignment,
        mut next: Option<WorkerReport>,
        mut rest: Streaming<WorkerReport>,
    ) -> Result<()> {
        while let Some(report) = next {
            let taken = self
                .update(&worker.topology, |lifecycle, now| lifecycle.report(&worker, report, now))
                .await;
            next = if taken.is_ok() { rest.message().await.ok().flatten() } else { None };
        }
        self.update(&worker.topology, |lifecycle, now| lifecycle.lose(&worker, now)).await
    }
}
