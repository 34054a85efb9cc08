//! Parked dead letters, as the page shows them.

use axum::Json;
use axum::extract::{Path, State};
use gale_operator::dead_letter;
use gale_operator::json::{glimpse, glimpse_value};
use gale_storage::StorageError;
use gale_tuple::{Reader, Row, Token};
use serde_json::{Map, Value};

use super::answer::{Answer, Options, bounded};
use super::views::Wishes;
use crate::api::storage_status;
use crate::{Nimbus, json};

/// How many of a record's fields are shown, and how much of each.
const FIELDS: usize = 100;
const FIELD_BYTES: usize = 1 << 10;

pub async fn latest(
    State(nimbus): State<Nimbus>,
    Path(name): Path<String>,
    wishes: Options<Wishes>,
) -> Answer {
    let limit = bounded("limit", wishes?.limit, 100, 0..=1000)? as usize;
    nimbus.reign()?.look(|cluster| cluster.topology(&name).map(drop)).await??;
    let (storage, mut shown) = (&nimbus.0.settings.storage, Vec::new());
    let mut batches = storage.parked(&name).await.map_err(storage_status)?;
    while let Some(batch) = batches.pop().filter(|_| shown.len() < limit) {
        let letters = match storage.letters(&name, &batch).await {
            Err(StorageError::Missing(_)) => continue,
            letters => letters.map_err(storage_status)?,
        };
        let mut reader = Reader::new(&letters.rows);
        let rows = Vec::from_iter(std::iter::from_fn(|| reader.skip().ok()));
        let room = limit - shown.len();
        shown.extend(rows.into_iter().rev().take(room).map(|row| letter(Row(row))));
    }
    Ok(Json(shown.into()))
}

fn letter(row: Row<'_>) -> Value {
    let mut letter = json::parsed(&glimpse(row, &dead_letter::input().fields));
    letter["record"] = record(row).into();
    letter
}

/// It stays an object however long it is.
fn record(letter: Row<'_>) -> Option<Map<String, Value>> {
    let mut reader = letter.seek(dead_letter::RECORD).ok()?;
    let Ok(Token::Map(count)) = reader.token() else { return None };
    let field = |_| {
        Some((reader.read().ok()?, json::parsed(&glimpse_value(reader.skip().ok()?, FIELD_BYTES))))
    };
    (0..count.min(FIELDS)).map(field).collect()
}
