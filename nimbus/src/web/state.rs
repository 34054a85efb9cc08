//! The handler of the route that reads one key's state.

use axum::extract::State;
use axum::http::Uri;
use axum::http::header::{CONTENT_TYPE, HeaderName};
use axum::response::IntoResponse;
use percent_encoding::percent_decode_str;

use super::reply::ApiError;
use crate::server::Nimbus;
use crate::state_reader::Found;

const CHECKPOINT: HeaderName = HeaderName::from_static("gale-checkpoint");

/// The path is split here, because axum decodes a wildcard whole, and a field may have `%2F` in it.
pub async fn get(State(nimbus): State<Nimbus>, uri: Uri) -> Result<impl IntoResponse, ApiError> {
    let parts =
        uri.path().split('/').map(|part| percent_decode_str(part).decode_utf8().map(String::from));
    let parts = parts
        .collect::<Result<Vec<_>, _>>()
        .map_err(|_| ApiError::bad_request("the path is not UTF-8"))?;
    let [_, _, name, _, bolt, key @ ..] = &parts[..] else {
        return Err(ApiError::bad_request("the path names no bolt"));
    };
    let Found { checkpoint, json } =
        nimbus.read_state((name.clone(), bolt.clone()), key.into()).await?;
    Ok(([(CONTENT_TYPE, "application/json".into()), (CHECKPOINT, checkpoint.to_string())], json))
}
