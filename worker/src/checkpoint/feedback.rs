//! Saves and restores the tuples that wait for a feedback input.

use gale_proto::{Blob, BlobName, FeedbackPart, FeedbackTuples, Field, Stream, TaskId};
use gale_state::StateError;

use super::blob_store::{BlobStore, damaged};
use super::{CheckpointContext, unique};
use crate::error::TaskError;
use crate::graph::Graph;
use crate::route::{Backlog, Segment};
use crate::status::SharedStatus;

/// With segments of about 1 MiB, the longest queue needs a few hundred blobs.
const SEGMENTS_IN_BLOB: usize = 8;

/// The blobs of one snapshot. Their records are read one blob at a time, as they are written.
#[derive(Default)]
pub struct FeedbackUploads {
    pub parts: Vec<FeedbackPart>,
    contents: Vec<(FeedbackTuples, Vec<Segment>)>,
}

impl FeedbackUploads {
    pub fn new(backlogs: Vec<Backlog>, graph: &Graph, task: TaskId, name: BlobName) -> Self {
        let (node, mut uploads) = (graph.node_of(task), Self::default());
        let stored = |stream: &gale_tuple::abi::Stream| {
            let fields = stream.fields.iter();
            let fields =
                fields.map(|it| Field { name: it.name.clone(), holds: it.holds.name().into() });
            Stream { name: stream.name.clone(), fields: fields.collect(), ..Stream::default() }
        };
        for (reader, segments) in backlogs {
            for segments in segments.chunks(SEGMENTS_IN_BLOB) {
                let (reader, streams) =
                    (graph.nodes[reader].id.clone(), node.streams.iter().map(stored).collect());
                uploads
                    .parts
                    .push(FeedbackPart { blob: unique(name), task: task.0 - node.tasks.start });
                uploads.contents.push((
                    FeedbackTuples { reader, streams, ..FeedbackTuples::default() },
                    segments.into(),
                ));
            }
        }
        uploads
    }

    pub async fn send(
        self,
        blob_store: &BlobStore,
        status: &SharedStatus,
    ) -> Result<(), StateError> {
        for (part, (tuples, segments)) in self.parts.into_iter().zip(self.contents) {
            let records = segments.iter().map(Segment::read).collect::<Result<Vec<_>, _>>();
            let records = records.map_err(StateError::Damaged)?.concat().into();
            let feedback = Some(FeedbackTuples { records, ..tuples });
            blob_store.put(Blob { name: part.blob, feedback, ..Blob::default() }, status).await;
        }
        Ok(())
    }
}

/// Hands `restore` a task's share of its component's saved tuples. They have not been routed yet,
/// so any task can send them.
pub async fn load_feedback(
    context: &CheckpointContext,
    setup: &gale_tuple::abi::Setup,
    status: &SharedStatus,
    mut restore: impl FnMut(&FeedbackTuples) -> Result<(), TaskError>,
) -> Result<(), TaskError> {
    let parts =
        context.checkpoint.bolts.get(&setup.component).into_iter().flat_map(|it| &it.feedback);
    for part in Vec::from_iter(parts.filter(|part| part.task % setup.tasks == setup.task)) {
        let blob = context.blob_store.get(&part.blob, status).await.map_err(TaskError::Fatal)?;
        let missing = || TaskError::Fatal(damaged(&part.blob, "it has no tuples"));
        restore(&blob.feedback.ok_or_else(missing)?)?;
    }
    Ok(())
}
