//! Reads numbers as spreadsheets write them, with thousands separators and either decimal mark (the
//! option `decimal`).

use gale_operator::Options;

use crate::numeral::Numeral;

const MARKS: [char; 2] = ['.', ','];
const SPACERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// How a file writes numbers, as the option `decimal` states or as its first rows show.
#[derive(Clone, Copy, Debug, Default)]
pub struct NumberStyle {
    stated: Option<char>,
    /// Which of [`MARKS`] the file has shown to be its decimal mark.
    shown: [bool; 2],
    /// Whether a number such as `1.234,5` has shown that points stand between thousands.
    groups_by_points: bool,
    /// Semicolons are what spreadsheets use where the comma is the decimal mark.
    pub has_semicolons: bool,
}

impl NumberStyle {
    pub fn read(options: &mut Options<'_>) -> Self {
        let choices = [("point", '.'), ("comma", ','), (".", '.'), (",", ',')];
        Self { stated: options.choice("decimal", &choices), ..Self::default() }
    }

    pub fn learn(&mut self, text: &str) {
        if let Some(mark) = mark_of(text).filter(|mark| plain(text, *mark).is_some()) {
            self.shown[usize::from(mark == ',')] = true;
            self.groups_by_points |= mark == ',' && text.contains('.');
        }
    }

    /// Whether a point is the decimal mark, so that `1.234` can be parsed as it stands.
    #[inline]
    pub fn trusts_points(&self) -> bool {
        match self.stated {
            Some(mark) => mark == '.',
            None => !self.shown[1] && (self.shown[0] || !self.has_semicolons),
        }
    }

    /// Rewrites a number with no separators and a decimal point. Returns `None` if the text is not
    /// a number.
    pub fn plain(&self, text: &str) -> Result<Option<String>, String> {
        let shown = match self.shown {
            [true, false] => Some('.'),
            // One hand-typed `2,50` must not turn every `1.500` in the file into 1500.
            [false, true]
                if self.has_semicolons || self.groups_by_points || !text.contains('.') =>
            {
                Some(',')
            }
            _ => None,
        };
        if let Some(mark) = self.stated.or_else(|| mark_of(text)).or(shown) {
            return Ok(plain(text, mark));
        }
        match MARKS.map(|mark| plain(text, mark)) {
            [Some(point), Some(comma)] if point != comma => Err(format!(
                "\"{text:.80}\" may be {point} or {comma}; set `decimal` to `point` or `comma`"
            )),
            [point, comma] => Ok(point.or(comma)),
        }
    }
}

/// Whether the text is a number with either decimal mark.
pub fn is_number(text: &str) -> bool {
    MARKS.iter().filter_map(|mark| plain(text, *mark)).any(|plain| Numeral::of(&plain).is_some())
}

/// The decimal mark, if the number can be read with only one of the two.
fn mark_of(text: &str) -> Option<char> {
    match MARKS.map(|mark| plain(text, mark).is_some()) {
        [true, false] => Some('.'),
        [false, true] => Some(','),
        _ => None,
    }
}

fn plain(text: &str, mark: char) -> Option<String> {
    let (sign, text) = match text.strip_prefix(['-', '−']) {
        Some(rest) => ("-", rest),
        None => ("", text.strip_prefix('+').unwrap_or(text)),
    };
    let (digits, exponent) = text.split_at(text.find(['e', 'E']).unwrap_or(text.len()));
    let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, ""));
    let groups: Vec<&str> = whole.split(|c| MARKS.contains(&c) || SPACERS.contains(&c)).collect();
    let is_grouped_well = match &groups[..] {
        [first, middle @ .., last] => {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                // India groups by two above the thousands.
                && middle.iter().all(|group| (2..=3).contains(&group.len()))
                && last.len() == 3
                && exponent.is_empty()
        }
        _ => true,
    };
    let whole = groups.concat();
    let are_digits = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    let point = if fraction.is_empty() { "" } else { "." };
    (is_grouped_well && are_digits && whole.len() + fraction.len() > 0)
        .then(|| format!("{sign}{whole}{point}{fraction}{exponent}"))
}
