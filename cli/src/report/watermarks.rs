//! The table of each component's watermark, and what holds it back.

use gale_operator::units::format_time;
use gale_proto::Status;
use gale_proto::watermark_status::Motion;

/// Returns an empty string for a topology with no event time.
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
