//! Serves the files that are built into the binary: the web page and `openapi.json`.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use include_dir::{Dir, include_dir};

use super::reply::ApiError;

static PAGE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/page");

const TYPES: [(&str, &str); 4] = [
    (".html", "text/html; charset=utf-8"),
    (".js", "text/javascript; charset=utf-8"),
    (".css", "text/css; charset=utf-8"),
    (".svg", "image/svg+xml"),
];

pub async fn index() -> impl IntoResponse {
    file(Path("index.html".into())).await
}

pub async fn file(Path(name): Path<String>) -> Result<impl IntoResponse, ApiError> {
    let found = PAGE.get_file(&name).zip(TYPES.iter().find(|(end, _)| name.ends_with(end)));
    let missing = || ApiError(StatusCode::NOT_FOUND, format!("the page has no file {name}"));
    found.map(|(file, (_, kind))| ([(CONTENT_TYPE, *kind)], file.contents())).ok_or_else(missing)
}

pub async fn openapi() -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/json")], include_str!("../../openapi.json"))
}
