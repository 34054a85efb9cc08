//! Whether one task may run on one machine, and if not, why.

use std::collections::{BTreeMap, BTreeSet};

use gale_proto::need::Kind;
use gale_proto::{Need, Offer, Verdict};

use super::supervisors::Supervisor;

/// What a task asks of a machine.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Requirements<'a> {
    pub labels: &'a BTreeMap<String, String>,
    pub needs: Vec<&'a Need>,
    /// The supervisor on which the task has been running with these same labels and needs, if the
    /// task has any. The task may always stay there, because it may have its files open even if
    /// they have been deleted.
    pub current_supervisor: Option<&'a str>,
}

pub struct Candidate<'a> {
    pub name: &'a str,
    /// `None` if the supervisor is not connected, so that nothing is known of the machine.
    pub supervisor: Option<&'a Supervisor>,
    pub is_drained: bool,
}

/// Why a task cannot run on a machine. The later a variant, the more it has to do with the task
/// itself.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle<'a> {
    Away,
    Drained,
    Label(&'a str, &'a str),
    Unverified,
    Forbidden(&'a Need, &'a str),
    Missing(&'a Need),
}

impl<'a> Requirements<'a> {
    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.needs.is_empty()
    }

    /// Why the task cannot run on `candidate`, if it cannot. A file in `written` holds output that
    /// a move would leave behind, so the machine must have that file.
    pub fn obstacle(
        &self,
        candidate: &Candidate<'a>,
        written: &BTreeSet<&Need>,
    ) -> Option<Obstacle<'a>> {
        let runs_there = self.current_supervisor == Some(candidate.name);
        let supervisor = match candidate.supervisor {
            _ if candidate.is_drained => return Some(Obstacle::Drained),
            None if runs_there || self.is_empty() => return None,
            None => return Some(Obstacle::Away),
            Some(supervisor) => supervisor,
        };
        let lacked =
            self.labels.iter().find(|(key, value)| lacks_label(&supervisor.offer, key, value));
        if let Some((key, value)) = lacked {
            return Some(Obstacle::Label(key, value));
        }
        self.needs.iter().find_map(|&need| {
            let must_exist = match need.kind() {
                Kind::Write => written.contains(need),
                kind => kind != Kind::OptionalEnv,
            };
            match supervisor.verdicts.get(need) {
                Some(Verdict { refusal: Some(why), .. }) => Some(Obstacle::Forbidden(need, why)),
                _ if runs_there => None,
                Some(verdict) => (must_exist && !verdict.exists).then_some(Obstacle::Missing(need)),
                None => Some(Obstacle::Unverified),
            }
        })
    }
}

impl Obstacle<'_> {
    /// Whether the obstacle is a mistake in the topology, which no free worker slot would fix.
    pub fn is_permanent(&self) -> bool {
        matches!(self, Self::Forbidden(..) | Self::Missing(_))
    }

    /// The obstacle in words, as the rest of a sentence that begins with the machine's name.
    pub fn explain(&self) -> String {
        match self {
            Self::Away => "is not connected".into(),
            Self::Drained => "is drained".into(),
            Self::Label(key, value) => format!("lacks the label {key}={value}"),
            Self::Unverified => "has yet to say whether it has the files".into(),
            Self::Forbidden(need, why) => format!("does not allow {}: {why}", need.name),
            Self::Missing(need) => {
                let path = std::path::Path::new(&need.folder).join(&need.name);
                match need.kind() {
                    Kind::Env | Kind::OptionalEnv => format!("has no variable {}", need.name),
                    Kind::Write => format!(
                        "lacks {}, which the task has been writing (copy it there, or make it empty)",
                        path.display()
                    ),
                    Kind::Shell => format!(
                        "lacks {}, where its command runs (ship the files with `resources`)",
                        need.folder
                    ),
                    Kind::Net => format!("cannot reach {}", need.name),
                    Kind::Read | Kind::Folder => format!("lacks {}", path.display()),
                }
            }
        }
    }
}

pub fn lacks_label(offer: &Offer, key: &str, value: &str) -> bool {
    !offer.has_every_label && offer.labels.get(key).is_none_or(|own| own != value)
}
