//! The handlers that list and search the dead-letter queue.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use gale_operator::dead_letter;
use gale_operator::json::glimpse_value;
use gale_proto::LetterId;
use gale_storage::StorageError;
use gale_tuple::{Reader, Row, Token};
use prost::bytes::Bytes;
use serde_json::{Map, Value};
use tokio::time::Instant;

use super::documents::{DeadLetter, DeadLetterPage};
use super::reply::{ApiError, Reply};
use super::request::{DEAD_LETTER_LIMIT, Params, QueryParams};
use crate::error::storage_status;
use crate::json;
use crate::server::Nimbus;

/// How many of a record's fields a list shows, and how many bytes of each value.
#[derive(Clone, Copy)]
struct Extent(usize, usize);

const IN_LIST: Extent = Extent(100, 1 << 10);
const WHOLE: Extent = Extent(usize::MAX, usize::MAX);

/// A search answers after this long with what it has, since storage may hold a gigabyte of letters.
const SEARCH_TIME: Duration = Duration::from_secs(2);

pub async fn latest(
    State(nimbus): State<Nimbus>,
    Path(name): Path<String>,
    params: Params,
) -> Reply<Vec<DeadLetter>> {
    Ok(Json(page(&nimbus, &name, &params?.0, None).await?.0))
}

pub async fn search(
    State(nimbus): State<Nimbus>,
    Path(name): Path<String>,
    params: Params,
) -> Reply<DeadLetterPage> {
    let deadline = Some(Instant::now() + SEARCH_TIME);
    let (letters, next) = page(&nimbus, &name, &params?.0, deadline).await?;
    Ok(Json(DeadLetterPage { letters, next: next.as_ref().map(format_id) }))
}

pub async fn get(
    State(nimbus): State<Nimbus>,
    Path((name, id)): Path<(String, String)>,
) -> Reply<DeadLetter> {
    let (id, row) = find(&nimbus, &name, &id).await?;
    Ok(Json(letter(&id, Row(&row), WHOLE)))
}

pub async fn find(
    nimbus: &Nimbus,
    topology: &str,
    id: &str,
) -> Result<(LetterId, Bytes), ApiError> {
    nimbus.term()?.inspect(|cluster| cluster.topology(topology).map(drop)).await??;
    let id = parse(id)?;
    let row = rows(nimbus, topology, &id.batch).await?.into_iter().nth(id.index as usize);
    let gone = || ApiError(StatusCode::NOT_FOUND, "that dead letter is no longer parked".into());
    Ok((id, row.ok_or_else(gone)?))
}

/// Returns the letters that are older than `after`, newest first, and the id to continue from if
/// there may be more.
async fn page(
    nimbus: &Nimbus,
    topology: &str,
    params: &QueryParams,
    deadline: Option<Instant>,
) -> Result<(Vec<DeadLetter>, Option<LetterId>), ApiError> {
    let limit = DEAD_LETTER_LIMIT.check(params.limit)? as usize;
    let mut last = params.after.as_deref().filter(|it| !it.is_empty()).map(parse).transpose()?;
    nimbus.term()?.inspect(|cluster| cluster.topology(topology).map(drop)).await??;
    let mut batches =
        nimbus.0.settings.storage.dead_letter_batches(topology).await.map_err(storage_status)?;
    batches.retain(|batch| last.as_ref().is_none_or(|last| *batch <= last.batch));
    let (wanted, mut shown, mut has_read) = (params.filter.to_lowercase(), Vec::new(), false);
    while let Some(batch) = batches.pop() {
        let mut rows = rows(nimbus, topology, &batch).await?;
        rows.truncate(
            last.as_ref().filter(|it| it.batch == batch).map_or(usize::MAX, |it| it.index as usize),
        );
        for (index, row) in rows.iter().enumerate().rev() {
            if shown.len() >= limit || (has_read && deadline.is_some_and(|it| Instant::now() >= it))
            {
                return Ok((shown, last));
            }
            let id = last.insert(LetterId { batch: batch.clone(), index: index as u32 });
            if wanted.is_empty() || mentions(&letter(id, Row(row), WHOLE), &wanted) {
                shown.push(letter(id, Row(row), IN_LIST));
            }
            has_read = true;
        }
    }
    Ok((shown, None))
}

/// The letters of one batch. A batch that has been deleted meanwhile has no letters.
async fn rows(nimbus: &Nimbus, topology: &str, batch: &str) -> Result<Vec<Bytes>, ApiError> {
    let letters = match nimbus.0.settings.storage.get_dead_letters(topology, batch).await {
        Err(StorageError::Missing(_)) => return Ok(Vec::new()),
        letters => letters.map_err(storage_status)?,
    };
    let mut reader = Reader::new(&letters.rows);
    Ok(std::iter::from_fn(|| reader.skip().ok()).map(|row| letters.rows.slice_ref(row)).collect())
}

fn format_id(LetterId { batch, index }: &LetterId) -> String {
    format!("{batch}.{index}")
}

fn parse(id: &str) -> Result<LetterId, ApiError> {
    let parts = id.split_once('.').and_then(|(batch, index)| Some((batch, index.parse().ok()?)));
    let is_name = |batch: &str| {
        !batch.is_empty() && batch.bytes().all(|it| it.is_ascii_hexdigit() || it == b'-')
    };
    let parts = parts.filter(|(batch, _)| is_name(batch));
    let (batch, index) =
        parts.ok_or_else(|| ApiError::bad_request("that is not the `id` of a dead letter"))?;
    Ok(LetterId { batch: batch.into(), index })
}

/// Whether a human-readable part of the letter contains `text`, which is in lower case.
fn mentions(letter: &DeadLetter, text: &str) -> bool {
    let DeadLetter { component, reason, error, origin, record, raw_text, .. } = letter;
    [component, reason, error, origin, record, raw_text].iter().any(|part| has_text(part, text))
}

fn has_text(value: &Value, text: &str) -> bool {
    match value {
        Value::Null => false,
        Value::String(own) => own.to_lowercase().contains(text),
        Value::Array(items) => items.iter().any(|item| has_text(item, text)),
        Value::Object(fields) => fields.iter().any(|(name, field)| {
            // A user may paste a field as the list shows it, or from the JSON of an opened letter.
            let forms = || {
                let json = field.to_string();
                [
                    format!("{name}={json}"),
                    format!("\"{name}\": {json}"),
                    format!("\"{name}\":{json}"),
                ]
            };
            has_text(field, text)
                || (text.contains(['=', '"'])
                    && forms().iter().any(|it| it.to_lowercase().contains(text)))
        }),
        other => other.to_string().contains(text),
    }
}

fn letter(id: &LetterId, row: Row<'_>, extent @ Extent(_, max_bytes): Extent) -> DeadLetter {
    let fields = dead_letter::input().fields;
    let encoded = |name: &str| {
        let index = fields.iter().position(|field| field.name == name);
        index.and_then(|index| row.seek(index).ok()?.skip().ok()).unwrap_or_default()
    };
    let value = |name| json::parsed(&glimpse_value(encoded(name), max_bytes));
    DeadLetter {
        component: value("component"),
        reason: value("reason"),
        error: value("error"),
        attempts: value("attempts"),
        time: value("time"),
        origin: value("origin"),
        record: record(encoded("record"), extent).into(),
        raw: value("raw"),
        id: format_id(id),
        raw_text: raw_text(row, max_bytes).into(),
        replayable: dead_letter::Delivery::of(row).is_some(),
    }
}

/// The letter's `record`. Its fields are cut one by one, so that it stays an object however long it
/// is.
fn record(encoded: &[u8], Extent(most, max_bytes): Extent) -> Option<Map<String, Value>> {
    let mut reader = Reader::new(encoded);
    let Ok(Token::Map(count)) = reader.token() else { return None };
    let field = |_| {
        Some((reader.read().ok()?, json::parsed(&glimpse_value(reader.skip().ok()?, max_bytes))))
    };
    (0..count.min(most)).map(field).collect()
}

/// The letter's `raw`, if that is UTF-8. A record that was too large may end within a character.
fn raw_text(letter: Row<'_>, max_bytes: usize) -> Option<String> {
    let raw: &[u8] = letter.get(dead_letter::RAW).ok()?;
    let is_text = std::str::from_utf8(raw).err().is_none_or(|error| error.error_len().is_none());
    let text = is_text.then(|| String::from_utf8_lossy(raw))?;
    let start = &text[..text.floor_char_boundary(max_bytes)];
    Some(if start.len() < text.len() { format!("{start}…") } else { start.into() })
}
