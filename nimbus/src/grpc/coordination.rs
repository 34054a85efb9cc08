//! The `Coordination` service, which supervisors and workers call.

use std::sync::atomic::{AtomicU64, Ordering};

use gale_proto::coordination_server::Coordination;
use gale_proto::{
    Assignments, DeadLetterBatch, Empty, LogChunk, ModuleHash, Orders, ProbeResults, ReplayQuery,
    SupervisorReport, WorkerReport,
};
use gale_storage::StorageError;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Result, Status, Streaming};

use super::{Chunks, StreamItem, Updates, chunks, stream_updates};
use crate::dead_letters::DeadLetterQueue;
use crate::error::storage_status;
use crate::server::Nimbus;

/// Numbers the report streams, so that a report that was delayed in an old stream cannot undo a
/// newer report.
static STREAMS: AtomicU64 = AtomicU64::new(1);

#[tonic::async_trait]
impl Coordination for Nimbus {
    type SuperviseStream = Updates<Assignments>;
    type WorkStream = Updates<Orders>;
    type GetModuleStream = Chunks;
    type GetReplayStream = Updates<DeadLetterBatch>;

    async fn supervise(
        &self,
        request: Request<Streaming<SupervisorReport>>,
    ) -> Result<Response<Self::SuperviseStream>> {
        let (term, stream) = (self.term()?, STREAMS.fetch_add(1, Ordering::Relaxed));
        let mut reports = request.into_inner();
        let first = reports.message().await?.unwrap_or_default();
        let name = first.offer.as_ref().ok_or_else(anonymous)?.supervisor.clone();
        term.decide(move |cluster| cluster.handle_supervisor_report(stream, first)).await??;

        let (listener, speaker, mut last) = (term.clone(), name.clone(), None);
        tokio::spawn(async move {
            while let Ok(Some(report)) = reports.message().await {
                // A report is refused if another supervisor took the name while this one was
                // silent.
                listener
                    .decide(move |cluster| cluster.handle_supervisor_report(stream, report))
                    .await?
                    .ok();
            }
            listener
                .decide(move |cluster| cluster.handle_supervisor_disconnect(&speaker, stream))
                .await
        });
        Ok(Response::new(stream_updates(term, None, move |cluster| {
            cluster.check_supervisor(&name, stream)?;
            let assignments = cluster.assignments(&name);
            let is_new = last.replace(assignments.clone()).as_ref() != Some(&assignments);
            Ok(if is_new { StreamItem::Next(assignments) } else { StreamItem::Nothing })
        })))
    }

    async fn work(
        &self,
        request: Request<Streaming<WorkerReport>>,
    ) -> Result<Response<Self::WorkStream>> {
        let (term, stream) = (self.term()?, STREAMS.fetch_add(1, Ordering::Relaxed));
        let mut reports = request.into_inner();
        let first = reports.message().await?.unwrap_or_default();
        let (worker_slot, process) =
            (first.worker_slot.clone().ok_or_else(anonymous)?, first.process);
        term.decide(move |cluster| cluster.handle_worker_report(stream, first)).await?;

        let listener = term.clone();
        tokio::spawn(async move {
            while let Some(report) = reports.message().await? {
                listener
                    .decide(move |cluster| cluster.handle_worker_report(stream, report))
                    .await?;
            }
            Ok::<_, Status>(())
        });
        let settings = &self.0.settings;
        let (stores_dead_letters, storage) =
            (!settings.is_local, settings.storage.s3_url().map(String::from));
        let mut sent = None;
        Ok(Response::new(stream_updates(term, None, move |cluster| {
            let version = cluster.version_of(&worker_slot.topology);
            if sent.replace(version) == Some(version) {
                return Ok(StreamItem::Nothing);
            }
            Ok(StreamItem::Next(Orders {
                stores_dead_letters,
                storage: storage.clone(),
                ..cluster.orders(&worker_slot, process)
            }))
        })))
    }

    async fn get_module(
        &self,
        request: Request<ModuleHash>,
    ) -> Result<Response<Self::GetModuleStream>> {
        self.term()?;
        let module = self.0.settings.storage.get_module(&request.get_ref().hash).await;
        Ok(chunks(&module.map_err(storage_status)?))
    }

    async fn park(&self, request: Request<DeadLetterBatch>) -> Result<Response<Empty>> {
        DeadLetterQueue::new(&self.term()?, &self.0.settings).add(request.into_inner()).await?;
        Ok(Response::new(Empty {}))
    }

    async fn get_replay(
        &self,
        request: Request<ReplayQuery>,
    ) -> Result<Response<Self::GetReplayStream>> {
        self.term()?;
        let (ReplayQuery { topology, id, skip }, storage) =
            (request.into_inner(), self.0.settings.storage.clone());
        let list = storage.replay_list(&topology, id).await.map_err(storage_status)?;
        let (sender, letters) = mpsc::channel(1);
        tokio::spawn(async move {
            for batch in list.batches.into_iter().skip(skip as usize) {
                let letters = match storage.get_dead_letters(&topology, &batch).await {
                    // An earlier leader had begun to delete the batches, so all their letters were
                    // acked.
                    Err(StorageError::Missing(_)) => Ok(DeadLetterBatch::default()),
                    Ok(letters) => Ok(DeadLetterBatch { only: list.only, ..letters }),
                    Err(error) => Err(storage_status(error)),
                };
                sender.send(letters).await.ok()?;
            }
            Some(())
        });
        Ok(Response::new(ReceiverStream::new(letters)))
    }

    async fn put_findings(&self, request: Request<ProbeResults>) -> Result<Response<Empty>> {
        self.term()?.inspect(|cluster| cluster.handle_findings(request.into_inner())).await?;
        Ok(Response::new(Empty {}))
    }

    async fn put_logs(&self, request: Request<LogChunk>) -> Result<Response<Empty>> {
        let chunk = request.into_inner();
        let name = chunk.worker_slot.as_ref().ok_or_else(anonymous)?.topology.clone();
        self.term()?.inspect(|cluster| cluster.log(&name).map(|log| log.add(chunk))).await?;
        Ok(Response::new(Empty {}))
    }
}

fn anonymous() -> Status {
    Status::invalid_argument("a report must say whose it is")
}
