//! Groups errors by their type and their place, so that an id in an error's text does not start a
//! new group.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::ErrorGroup;

/// How many groups one component has.
const MAX_GROUPS: usize = 20;

/// How many wordings a group keeps, and how many characters of each.
const WORDINGS: usize = 5;
const WORDING_CHARS: usize = 300;

/// How many words of an error's first line, and how many frames of its stack, are compared.
const WORDS: usize = 64;
const FRAMES: usize = 8;

/// The errors of one component, oldest group first.
#[derive(Clone, Debug, Default)]
pub struct ErrorGroups(Vec<(Fingerprint, ErrorGroup)>);

impl ErrorGroups {
    pub fn add(&mut self, mut new: ErrorGroup) {
        let fingerprint = Fingerprint::of(&new.text);
        if new.wordings.is_empty() {
            let line = new.text.lines().next().unwrap_or_default();
            new.wordings.push(format!("{line:.WORDING_CHARS$}"));
        }
        match self.0.iter_mut().find(|(known, _)| known.is_like(&fingerprint)) {
            Some((_, known)) if new.last < known.last => {
                known.count += new.count;
                known.wordings = merged(new.wordings, std::mem::take(&mut known.wordings));
            }
            Some((_, known)) => {
                new.wordings = merged(std::mem::take(&mut known.wordings), new.wordings);
                let ErrorGroup { id, first, count, .. } = *known;
                *known = ErrorGroup { id, first, count: count + new.count, ..new };
            }
            None => {
                self.evict_if_full();
                let id = hash(&fingerprint);
                self.0.push((fingerprint, ErrorGroup { id, ..new }));
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &ErrorGroup> {
        self.0.iter().map(|(_, group)| group)
    }

    pub fn take(&mut self) -> impl Iterator<Item = ErrorGroup> {
        self.0.drain(..).map(|(_, group)| group)
    }

    /// Evicts the oldest among the groups with the most common first word. The errors of a flood
    /// that cannot be grouped still begin alike, so they push out only each other.
    fn evict_if_full(&mut self) {
        if self.0.len() < MAX_GROUPS {
            return;
        }
        let similar = |of: &Fingerprint| {
            self.0.iter().filter(|it| it.0.words.first() == of.words.first()).count()
        };
        let rank = |&at: &usize| (std::cmp::Reverse(similar(&self.0[at].0)), self.0[at].1.last);
        if let Some(at) = (0..self.0.len()).min_by_key(rank) {
            self.0.remove(at);
        }
    }
}

fn merged(mut older: Vec<String>, newer: Vec<String>) -> Vec<String> {
    older.retain(|old| !newer.iter().any(|new| plain_words(old).eq(plain_words(new))));
    older.extend(newer);
    older.split_off(older.len().saturating_sub(WORDINGS))
}

/// The words of a line. Quoted text is a value, and is left out. A word with a digit is a number or
/// an id, and becomes `None`.
fn plain_words(line: &str) -> impl Iterator<Item = Option<&str>> {
    let unquoted = line.split('"').step_by(2).flat_map(str::split_whitespace).take(WORDS);
    unquoted.map(|word| Some(word).filter(|it| !it.contains(|c: char| c.is_ascii_digit())))
}

/// The parts of an error that decide its group.
#[derive(Clone, Debug, Hash)]
struct Fingerprint {
    /// The hash of the error's stack, or `None` if the error has no stack.
    place: Option<u64>,
    /// The hashes of the words of the error's first line. With a stack, only the words that name
    /// the error's type are used.
    words: Vec<u64>,
}

impl Fingerprint {
    fn of(text: &str) -> Self {
        let (head, rest) = text.split_once('\n').unwrap_or((text, ""));
        let frames = rest.lines().map(str::trim_start).filter(|line| line.starts_with("at "));
        let frames = Vec::from_iter(frames.take(FRAMES));
        let place = (!frames.is_empty()).then(|| hash(&frames));
        let head = if place.is_some() { head.split(": ").next().unwrap_or(head) } else { head };
        Self { place, words: plain_words(head).map(|word| hash(&word)).collect() }
    }

    /// Whether two errors belong to one group. One word in four may differ, since it may be a name,
    /// but the first word may not.
    fn is_like(&self, other: &Self) -> bool {
        let differences = self.words.iter().zip(&other.words).filter(|(a, b)| a != b).count();
        let allowed = self.words.len() / 4;
        (self.place, self.words.len(), self.words.first())
            == (other.place, other.words.len(), other.words.first())
            && differences <= allowed
    }
}

fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(texts: impl IntoIterator<Item = impl Into<String>>) -> Vec<(String, u64)> {
        let mut groups = ErrorGroups::default();
        for (last, text) in (0..).zip(texts) {
            groups.add(ErrorGroup { text: text.into(), count: 1, last, ..ErrorGroup::default() });
        }
        groups.take().map(|it| (it.text, it.count)).collect()
    }

    #[test]
    fn errors_of_one_type_and_place_are_one_group() {
        let alike = [
            ["order 17 has no total", "order 9f3c-77 has no total"],
            ["no such user alice", "no such user bob"],
            ["cannot read \"a b c\" as an int", "cannot read \"x\" as an int"],
            ["KeyError: 'a'\n  at f (b.py:3)", "KeyError: 'two words'\n  at f (b.py:3)"],
        ];
        for [first, second] in alike {
            assert_eq!(counts([first, second]), [(second.into(), 2)]);
        }
        let different = [
            ["database connection refused", "database connection timeout"],
            ["KeyError: 'a'\n  at f (b.py:3)", "KeyError: 'a'\n  at f (b.py:4)"],
            ["KeyError: 'a'\n  at f (b.py:3)", "TypeError: 'a'\n  at f (b.py:3)"],
            ["the field is missing", "the total was negative"],
        ];
        for pair in different {
            assert_eq!(counts(pair).len(), 2, "{pair:?}");
        }
    }

    #[test]
    fn a_group_keeps_each_wording_of_its_errors() {
        let mut groups = ErrorGroups::default();
        for head in ["Error: 1 timed out", "Error: 2 was refused", "Error: 3 timed out"] {
            groups.add(ErrorGroup { text: format!("{head}\n  at f"), ..ErrorGroup::default() });
        }
        let wordings = Vec::from_iter(groups.take().map(|it| it.wordings));
        assert_eq!(wordings, [["Error: 2 was refused", "Error: 3 timed out"]]);
    }

    #[test]
    fn a_flood_that_cannot_be_grouped_pushes_out_no_rare_error() {
        let flood = (1..60).map(|words| format!("bad line:{}", " word".repeat(words)));
        let kept = counts(["the disk is full".to_owned()].into_iter().chain(flood));
        assert_eq!((kept.len(), &*kept[0].0), (MAX_GROUPS, "the disk is full"));
    }
}
