//! Finds the message in a frame that also has what the child printed, such as `hello{"command": ..}`.

use gale_formats::json_read::fix_bare_floats;

use super::lenient;
use super::message::RawMessage;

/// A frame is read at most this many times over, however many of its brackets lead nowhere.
const MAX_PASSES: usize = 16;

/// The commands that must not be mistaken for stray text, since tuples depend on them.
const TUPLE_COMMANDS: [&str; 4] = ["emit", "ack", "fail", "sync"];

/// The last object in the frame that is a message, and the text before and after it. An error says
/// what the child did.
pub fn separate(frame: &str) -> Result<(Option<RawMessage>, [&str; 2]), String> {
    let (mut found, mut from, mut budget) = (None, 0, (MAX_PASSES * frame.len()).max(1 << 20));
    while let Some(start) = frame[from..].find('{').map(|at| from + at) {
        let (json, read) = lenient::rewrite(&frame[start..]);
        budget = budget.checked_sub(read).ok_or_else(|| unreadable(frame))?;
        from = start + if json.is_some() { read } else { 1 };
        let raw = json.and_then(|json| RawMessage::parse(&fix_bare_floats(&json)).ok());
        if let Some(raw) = raw.filter(RawMessage::is_message) {
            found = Some((raw, [&frame[..start], &frame[from..]]));
        }
    }
    // To log a broken `emit` and take the `ack` that follows would lose a tuple.
    let Some((raw, stray)) = found else {
        return if names_a_command(frame) {
            Err(unreadable(frame))
        } else {
            Ok((None, [frame, ""]))
        };
    };
    let lines = stray.iter().flat_map(|text| text.lines());
    match lines.map(str::trim).find(|line| line.starts_with(['{', '"']) && names_a_command(line)) {
        Some(line) => Err(format!("sent `{line:.300}` with no line `end` after it")),
        None => Ok((Some(raw), stray)),
    }
}

fn names_a_command(text: &str) -> bool {
    text.split("command").skip(1).any(|after| {
        let value = after.trim_start_matches(['"', '\'', ':', ' ']);
        let name = value.split(|it: char| !it.is_alphabetic()).next().unwrap_or_default();
        after[..after.len() - value.len()].contains(':') && TUPLE_COMMANDS.contains(&name)
    })
}

fn unreadable(frame: &str) -> String {
    let cause = RawMessage::parse(frame).err().map(|error| format!(" ({error})"));
    format!("sent `{:.300}`, which is not a JSON object{}", frame.trim(), cause.unwrap_or_default())
}
