//! What users' commands ask of Nimbus.

use std::collections::HashMap;
use std::time::Instant;

use gale_operator::Role;
use gale_proto::control_server::Control;
use gale_proto::{self as proto, Chunk, Empty, Module, ModuleHash, Name, Submission, transport};
use gale_spec::{MAX_WORKERS, Refusal, Source};
use gale_storage::MAX_MODULE_BYTES;
use tonic::{Request, Response, Result, Status, Streaming};

use super::{Nimbus, Updates, View};
use crate::cluster::ClusterError;

#[tonic::async_trait]
impl Control for Nimbus {
    type WatchStream = Updates<proto::Status>;

    async fn put_module(&self, request: Request<Streaming<Chunk>>) -> Result<Response<ModuleHash>> {
        let module = transport::gather(request.into_inner(), MAX_MODULE_BYTES).await?;
        let hash = self
            .0
            .modules
            .put(module)
            .await
            .map_err(|error| Status::unavailable(error.to_string()))?;
        Ok(Response::new(ModuleHash { hash }))
    }

    async fn submit(&self, request: Request<Submission>) -> Result<Response<Empty>> {
        let submission = request.into_inner();
        let source = Source {
            name: submission.file_name.clone(),
            text: submission.source.clone(),
            variables: submission.variables.clone().into_iter().collect(),
        };
        let checked =
            gale_spec::check(&source, &self.0.catalogue, &mut Submitted(&submission.modules));
        let mut topology =
            checked.map_err(|mistakes| Status::invalid_argument(mistakes.to_string()))?;
        topology.workers =
            submission.workers.map_or(topology.workers, |count| count.clamp(1, MAX_WORKERS));
        let result = self.0.cluster.lock().await.submit(submission, topology).await;
        self.announce(result).map(|()| Response::new(Empty {}))
    }

    async fn kill(&self, request: Request<Name>) -> Result<Response<Empty>> {
        self.update(&request.get_ref().name, |lifecycle, now| lifecycle.kill(now)).await?;
        Ok(Response::new(Empty {}))
    }

    async fn watch(&self, request: Request<Name>) -> Result<Response<Self::WatchStream>> {
        let Name { name } = request.into_inner();
        if self.0.cluster.lock().await.topology(&name).is_none() {
            return Err(Status::not_found(ClusterError::NotFound(name).to_string()));
        }
        Ok(Response::new(self.follow(move |cluster| match cluster.topology(&name) {
            Some(lifecycle) if lifecycle.is_over() => View::Last(lifecycle.status(Instant::now())),
            Some(lifecycle) => View::Current(lifecycle.status(Instant::now())),
            None => View::Gone,
        })))
    }
}

/// The modules that a submitter has built and put in storage, by component.
struct Submitted<'a>(&'a HashMap<String, Module>);

impl gale_spec::Modules for Submitted<'_> {
    fn resolve(&mut self, component: &str, _: Role, code: &str) -> Result<Module, Refusal> {
        let missing = || {
            Refusal::new(format!("no module was sent for `{code}`"), "submit the topology again")
        };
        self.0.get(component).cloned().ok_or_else(missing)
    }
}
