//! How far each component has come in event time.

use gale_operator::units::format_time;
use gale_proto::watermark_status::Motion;
use gale_proto::{Status, WatermarkStatus};
use serde_json::{Value, json};

/// Empty for a topology with no event time.
pub fn table(status: &Status) -> String {
    let rows = status.components.iter().filter_map(|component| {
        let watermark = component.activity.as_ref()?.watermark.as_ref()?;
        let held_by = match watermark.motion() {
            Motion::Live => &watermark.held_by,
            Motion::Idle => "nothing: its input is idle",
            Motion::Ended => "nothing: its input has ended",
        };
        let time = watermark.time.map_or("none".into(), format_time);
        Some(vec![component.id.clone(), time, held_by.into()])
    });
    let rows: Vec<_> = rows.collect();
    if rows.is_empty() {
        return String::new();
    }
    super::table::table(&["component", "watermark", "held back by"], rows)
}

pub fn json(watermark: &WatermarkStatus) -> Value {
    let state = match watermark.motion() {
        Motion::Live => "live",
        Motion::Idle => "idle",
        Motion::Ended => "ended",
    };
    let held_by = Some(&watermark.held_by).filter(|it| !it.is_empty());
    json!({ "time": watermark.time.map(format_time), "state": state, "held_by": held_by })
}
