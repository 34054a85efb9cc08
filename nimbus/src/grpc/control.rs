//! The `Control` service, which users' commands call.

use gale_proto::change_request::Action;
use gale_proto::control_server::Control;
use gale_proto::{
    self as proto, Batches, BlobQuery, ChangeRequest, Chunk, ClusterStatus, DeadLetterBatch,
    DrainRequest, Empty, Leader, LogLines, LogQuery, ModuleHash, Name, Preview, ProbeAnswer,
    ProbeQuery, Savepoint, SavepointQuery, Submission, TaskStatuses, transport,
};
use gale_storage::{MAX_BLOB_BYTES, MAX_MODULE_BYTES, StorageError};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Result, Streaming};

use super::{Chunks, ExternalCaller, POLL, StreamItem, Updates, chunks, stream_updates};
use crate::cluster::Cluster;
use crate::collector;
use crate::dead_letters::DeadLetterQueue;
use crate::error::{RequestError, storage_status};
use crate::server::Nimbus;

#[tonic::async_trait]
impl Control for Nimbus {
    type WatchStream = Updates<proto::Status>;
    type GetLogsStream = Updates<LogLines>;
    type GetDeadLettersStream = Updates<DeadLetterBatch>;
    type GetBlobStream = Chunks;

    async fn find_leader(&self, _: Request<Empty>) -> Result<Response<Leader>> {
        let is_me = self.term().is_ok();
        let address = self.0.leader_address.borrow().clone().filter(|_| !is_me);
        Ok(Response::new(Leader { is_me, address, trouble: self.0.store_error.borrow().clone() }))
    }

    async fn put_module(&self, request: Request<Streaming<Chunk>>) -> Result<Response<ModuleHash>> {
        self.term()?;
        refuse_external_caller(&request)?;
        let _turn = self.0.module_uploads.acquire().await;
        let module = transport::gather(request.into_inner(), MAX_MODULE_BYTES).await?;
        let hash = self.0.settings.storage.put_module(module).await.map_err(storage_status)?;
        Ok(Response::new(ModuleHash { hash }))
    }

    async fn change(&self, request: Request<ChangeRequest>) -> Result<Response<Preview>> {
        if matches!(request.get_ref().action, Some(Action::Submit(_) | Action::Remove(_))) {
            refuse_external_caller(&request)?;
        }
        let (term, request, nimbus) = (self.term()?, request.into_inner(), self.clone());
        if let Some(Action::Remove(remove)) = request.action.as_ref().filter(|_| !request.dry_run) {
            // Storage is cleared first, so that after a failure the topology is still there to be
            // removed again.
            term.inspect(|cluster| cluster.topology(&request.name)?.check_removable()).await??;
            if !remove.keeps_slots {
                super::release::release(&term, &request.name, request.id).await?;
            }
            self.0
                .settings
                .storage
                .delete_dead_letters(&request.name)
                .await
                .map_err(storage_status)?;
            term.dead_letter_bytes.lock().await.remove(&request.name);
            let blobs = &self.0.settings.blobs;
            let all = blobs.blobs(&request.name).await.map_err(storage_status)?;
            blobs.delete_blobs(&request.name, all).await.map_err(storage_status)?;
        }
        let (name, id, storage) = (request.name.clone(), request.id, &self.0.settings.storage);
        let is_replay = matches!(request.action, Some(Action::Replay(_)));
        if is_replay && self.0.settings.is_local {
            return Err(tonic::Status::failed_precondition("`gale run` parks no dead letters"));
        }
        if let Some(Action::Replay(replay)) = &request.action
            && !term.inspect(|cluster| cluster.topology(&name).map(|it| it.has_seen(id))).await??
        {
            storage.begin_replay(&name, id, replay.only.as_ref()).await.map_err(storage_status)?;
        }
        let changed = term
            .decide(move |cluster| cluster.change(request, &nimbus.0.settings.catalogue))
            .await?;
        if is_replay && changed.is_err() {
            storage.forget_replay(&name, id).await.ok();
        }
        Ok(Response::new(changed?))
    }

    async fn delete_dead_letters(&self, request: Request<Batches>) -> Result<Response<Empty>> {
        DeadLetterQueue::new(&self.term()?, &self.0.settings).delete(request.into_inner()).await?;
        Ok(Response::new(Empty {}))
    }

    async fn get_tasks(&self, request: Request<Name>) -> Result<Response<TaskStatuses>> {
        let tasks =
            self.term()?.inspect(|cluster| cluster.tasks(&request.get_ref().name)).await??;
        Ok(Response::new(TaskStatuses { tasks }))
    }

    async fn tap(&self, request: Request<ProbeQuery>) -> Result<Response<ProbeAnswer>> {
        let query = request.into_inner();
        Ok(Response::new(self.term()?.decide(move |cluster| cluster.tap(&query)).await??))
    }

    async fn get_traces(&self, request: Request<ProbeQuery>) -> Result<Response<ProbeAnswer>> {
        let query = request.into_inner();
        Ok(Response::new(self.term()?.decide(move |cluster| cluster.trace(&query)).await??))
    }

    async fn get_savepoint(&self, request: Request<SavepointQuery>) -> Result<Response<Savepoint>> {
        let SavepointQuery { name, oldest } = request.into_inner();
        Ok(Response::new(self.term()?.inspect(|cluster| cluster.savepoint(&name, oldest)).await??))
    }

    async fn get_history(&self, request: Request<Name>) -> Result<Response<proto::History>> {
        let view = |cluster: &mut Cluster| {
            cluster.topology(&request.get_ref().name).map(|it| it.history.summary())
        };
        Ok(Response::new(self.term()?.inspect(view).await??))
    }

    async fn put_blob(&self, request: Request<Streaming<Chunk>>) -> Result<Response<Empty>> {
        let term = self.term()?;
        refuse_external_caller(&request)?;
        let mut chunks = request.into_inner();
        let BlobQuery { topology, name } =
            chunks.message().await?.and_then(|it| it.blob).unwrap_or_default();
        let name = name.parse().map_err(tonic::Status::invalid_argument)?;
        let blob = transport::gather(chunks, MAX_BLOB_BYTES).await?;
        // A stream that is cut short can look as if it had ended, and must not replace a whole blob.
        let whole = tokio::task::spawn_blocking(move || {
            gale_storage::record::has_valid_checksum(&blob).then_some(blob)
        });
        let blob = whole
            .await
            .ok()
            .flatten()
            .ok_or_else(|| tonic::Status::unavailable("the blob was damaged on its way"))?;
        collector::protect_upload(&term, &topology, name).await;
        self.0.settings.blobs.put_blob(&topology, name, blob).await.map_err(storage_status)?;
        Ok(Response::new(Empty {}))
    }

    async fn get_blob(&self, request: Request<BlobQuery>) -> Result<Response<Chunks>> {
        let BlobQuery { topology, name } = request.into_inner();
        let name = name.parse().map_err(tonic::Status::invalid_argument)?;
        self.term()?.inspect(|cluster| cluster.note_read(&topology, name)).await?;
        Ok(chunks(&self.0.settings.blobs.get_blob(&topology, name).await.map_err(storage_status)?))
    }

    async fn get_submission(&self, request: Request<Name>) -> Result<Response<Submission>> {
        let view = |cluster: &mut Cluster| {
            let definition =
                cluster.topology(&request.get_ref().name)?.record().definition.as_ref();
            Ok::<_, RequestError>(
                definition.and_then(|it| it.submission.clone()).unwrap_or_default(),
            )
        };
        Ok(Response::new(self.term()?.inspect(view).await??))
    }

    async fn watch(&self, request: Request<Name>) -> Result<Response<Self::WatchStream>> {
        let (Name { name }, is_local) = (request.into_inner(), self.0.settings.is_local);
        Ok(Response::new(stream_updates(self.term()?, Some(POLL), move |cluster| {
            let mut status = cluster.status(&name)?;
            if !cluster.topology(&name)?.record().is_over {
                return Ok(StreamItem::Next(status));
            }
            // The pids of workers that have ended may belong to other processes by now.
            status.workers.retain(|_| is_local);
            Ok(StreamItem::Last(status))
        })))
    }

    async fn get_cluster(&self, _: Request<Empty>) -> Result<Response<ClusterStatus>> {
        let overview = self.term()?.inspect(|cluster| cluster.overview()).await?;
        Ok(Response::new(ClusterStatus { leader: self.0.settings.address.clone(), ..overview }))
    }

    async fn drain(&self, request: Request<DrainRequest>) -> Result<Response<Empty>> {
        let DrainRequest { supervisor, is_drained } = request.into_inner();
        self.term()?.decide(move |cluster| cluster.drain(&supervisor, is_drained)).await??;
        Ok(Response::new(Empty {}))
    }

    async fn forget_supervisor(&self, request: Request<Name>) -> Result<Response<Empty>> {
        let Name { name } = request.into_inner();
        self.term()?.decide(move |cluster| cluster.forget_supervisor(&name)).await??;
        Ok(Response::new(Empty {}))
    }

    async fn get_logs(&self, request: Request<LogQuery>) -> Result<Response<Self::GetLogsStream>> {
        let (mut query, mut seen) = (request.into_inner(), 0);
        Ok(Response::new(stream_updates(self.term()?, Some(POLL), move |cluster| {
            cluster.topology(&query.name)?;
            let mut lines =
                cluster.log(&query.name).map(|log| log.read(&mut seen)).unwrap_or_default();
            lines.retain(|line| line.time > query.after);
            lines.drain(
                ..query.tail.take().map_or(0, |tail| lines.len().saturating_sub(tail as usize)),
            );
            Ok(match query.follow {
                false => StreamItem::Last(LogLines { lines }),
                true if lines.is_empty() => StreamItem::Nothing,
                true => StreamItem::Next(LogLines { lines }),
            })
        })))
    }

    async fn get_dead_letters(
        &self,
        request: Request<Name>,
    ) -> Result<Response<Self::GetDeadLettersStream>> {
        let (Name { name }, storage) = (request.into_inner(), self.0.settings.storage.clone());
        self.term()?.inspect(|cluster| cluster.topology(&name).map(drop)).await??;
        let (batches, (sender, letters)) =
            (storage.dead_letter_batches(&name).await.map_err(storage_status)?, mpsc::channel(1));
        tokio::spawn(async move {
            // A batch that cannot be read is reported last, so that it hides no other batch.
            let mut first_error = None;
            for batch in batches {
                match storage.get_dead_letters(&name, &batch).await {
                    Ok(letters) => {
                        sender.send(Ok(DeadLetterBatch { batch, ..letters })).await.ok()?
                    }
                    Err(StorageError::Missing(_)) => {}
                    Err(error) => first_error = first_error.or(Some(error)),
                }
            }
            sender.send(Err(storage_status(first_error?))).await.ok()
        });
        Ok(Response::new(ReceiverStream::new(letters)))
    }
}

fn refuse_external_caller<T>(request: &Request<T>) -> Result<()> {
    match request.extensions().get::<ExternalCaller>() {
        Some(_) => Err(tonic::Status::failed_precondition(
            "this is `gale run`, which runs only its own topology",
        )),
        None => Ok(()),
    }
}
