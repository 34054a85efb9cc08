//! The documents that the API and `--json` both give. `openapi.json` describes them.

mod insight;
mod status;

pub use insight::{sample, task, trace};
pub use status::{cluster, listing, preview, sinks, status};

/// RFC 3339, from microseconds since the Unix epoch.
pub fn time(micros: u64) -> String {
    gale_operator::units::format_time(micros as i64)
}

pub fn log_line(line: &gale_proto::LogLine) -> serde_json::Value {
    serde_json::json!({ "time": time(line.time as u64), "source": line.source, "text": line.text })
}

/// JSON that Gale has written itself. What is nested too deep to read back stays text.
pub(crate) fn parsed(text: &str) -> serde_json::Value {
    serde_json::from_str(text).unwrap_or_else(|_| serde_json::json!({ "text": text }))
}
