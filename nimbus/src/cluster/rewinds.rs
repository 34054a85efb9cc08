//! Carries out `gale rewind` and `gale rollback`.

use gale_operator::Catalogue;
use gale_proto::submit::Mode;
use gale_proto::{Definition, Preview, Rewind, Rollback, Submit};

use super::Cluster;
use crate::error::RequestError;
use crate::versions::as_written;

impl Cluster {
    /// `request` is the request's id, and how long it may drain for.
    pub(super) fn rewind(
        &mut self,
        name: &str,
        rewind: &Rewind,
        request: (u64, Option<u64>),
        (catalogue, is_dry_run): (&Catalogue, bool),
    ) -> Result<Preview, RequestError> {
        let (now, lifecycle) = (self.now, self.topology(name)?);
        let pending = lifecycle.check_rewind(rewind, now)?;
        let present = match lifecycle.has_ended() {
            true => lifecycle.record().definition.clone().unwrap_or_default(),
            false => lifecycle.changeable()?.clone(),
        };
        let mut definition = Definition { dropped: rewind.dropped.clone(), ..present };
        let preview = Preview {
            state: lifecycle.review_state(
                &mut definition,
                (lifecycle.topology(), Some(&pending)),
                (catalogue, is_dry_run),
            )?,
            rewinds_to: lifecycle.history.summary_of(pending.target),
            sinks: lifecycle.after_rewind(&pending),
            ..Preview::default()
        };
        if !is_dry_run {
            self.topology_mut(name)?.rewind((definition, pending), request, now)?;
            self.advance_all();
        }
        Ok(preview)
    }

    /// The number of the version to return to, and the request that submits it again.
    pub(super) fn resubmission(
        &self,
        name: &str,
        rollback: Rollback,
    ) -> Result<(u64, Submit), RequestError> {
        let lifecycle = self.topology(name)?;
        let (history, latest) = (&lifecycle.history, lifecycle.history.latest_version());
        let number = rollback.version.unwrap_or(latest.saturating_sub(1));
        let Some(definition) = history.version(number).and_then(|it| it.definition.as_ref()) else {
            let oldest = history.versions().next().map_or(0, |it| it.number);
            return Err(RequestError::Conflict(match rollback.version {
                Some(_) if oldest < latest => {
                    format!("`{name}` keeps versions {oldest} to {latest}, and not {number}")
                }
                _ => format!("`{name}` has no earlier version"),
            }));
        };
        let mode = if lifecycle.has_ended() { Mode::Resume } else { Mode::Update };
        let submission = Some(as_written(definition));
        Ok((
            number,
            Submit { submission, mode: mode.into(), dropped: rollback.dropped, from: None },
        ))
    }
}
