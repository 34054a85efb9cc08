//! What the spout writes in the metadata of each offset that it commits. Both forms are stored
//! formats.

use super::position::Position;
use crate::identity::TopicIdentity;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OffsetMetadata {
    /// The offset is where `start: latest` began, which Gale may not have saved yet.
    Start { partitions: i32 },
    /// The offset is how far the topic with this identity has been read.
    Progress { partitions: i32, identity: TopicIdentity },
}

impl OffsetMetadata {
    /// With a `starter`, the metadata marks the offset as the start of the spout with that name.
    pub fn write(position: &Position, starter: Option<&str>) -> String {
        match starter {
            Some(spout) => format!("gale-start-1 {spout} {}", position.partitions),
            None => format!("gale-offset-1 {} {}", position.identity, position.partitions),
        }
    }

    /// Parses the metadata. A start counts only for the spout that wrote it.
    pub fn read(text: &str, spout: &str) -> Option<Self> {
        let (head, partitions) = text.rsplit_once(' ')?;
        let partitions = partitions.parse().ok()?;
        match head.split_once(' ')? {
            ("gale-start-1", writer) if writer == spout => Some(Self::Start { partitions }),
            ("gale-offset-1", identity) => {
                Some(Self::Progress { partitions, identity: TopicIdentity::parse(identity)? })
            }
            _ => None,
        }
    }

    /// How many partitions the topic had at the start.
    pub fn partitions(self) -> i32 {
        let (Self::Start { partitions } | Self::Progress { partitions, .. }) = self;
        partitions
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn position() -> Position {
        Position {
            offset: 7,
            end: None,
            partitions: 3,
            identity: TopicIdentity::parse("a-b").unwrap(),
        }
    }

    #[test]
    fn a_start_is_noted_as_it_was_in_the_first_release_and_read_only_by_its_spout() {
        let stored = "gale-start-1 orders/in 3";
        assert_eq!(OffsetMetadata::write(&position(), Some("orders/in")), stored);
        assert_eq!(
            OffsetMetadata::read(stored, "orders/in"),
            Some(OffsetMetadata::Start { partitions: 3 })
        );
        for other in ["", "3", "gale-start-1 orders/other 3", "gale-start-2 orders/in 3"] {
            assert_eq!(OffsetMetadata::read(other, "orders/in"), None);
        }
    }

    #[test]
    fn progress_is_read_as_it_was_noted() {
        assert_eq!(OffsetMetadata::write(&position(), None), "gale-offset-1 a-b 3");
        let metadata = OffsetMetadata::Progress { partitions: 3, identity: position().identity };
        assert_eq!(OffsetMetadata::read("gale-offset-1 a-b 3", "any/spout"), Some(metadata));
    }
}
