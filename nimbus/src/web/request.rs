//! The bodies and query strings that the HTTP API takes.
//!
//! The doc comments of the bodies are the descriptions in `openapi.json`. Their type names appear in
//! the error for a body of the wrong shape.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use axum::Json;
use axum::extract::Query;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use serde::Deserialize;
use serde_json::Value;

use super::reply::ApiError;

// A handler takes the rejection too, so that it can answer with JSON.
pub type Body<T> = Result<Json<T>, JsonRejection>;
pub type Params = Result<Query<QueryParams>, QueryRejection>;

// A request with no options must still send JSON, because an HTML form on another site cannot.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Kill {
    /// The longest to drain for. By default it is the topology's `message_timeout`.
    #[cfg_attr(test, schemars(range(min = 0)))]
    pub wait_seconds: Option<f64>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Letters {
    /// The `id` of the only dead letter to replay. By default all are replayed.
    pub letter: Option<String>,
}

// Sizes are read as any JSON, so that the error for a wrong size can give the allowed range.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct NewSizes {
    #[cfg_attr(test, schemars(with = "Option<u32>", range(min = 1, max = gale_spec::MAX_WORKERS)))]
    pub workers: Option<Value>,
    /// The number of tasks, by component.
    #[cfg_attr(test, schemars(with = "BTreeMap<String, std::num::NonZeroU32>"))]
    pub tasks: BTreeMap<String, Value>,
    /// The longest to drain for. By default it is the topology's `message_timeout`.
    #[cfg_attr(test, schemars(range(min = 0)))]
    pub wait_seconds: Option<f64>,
    /// Whether to change nothing, and answer with a preview.
    pub dry_run: bool,
    /// The `id` of a dry run.
    pub preview: Option<String>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct RewindTo {
    /// The `id` of a kept checkpoint.
    pub checkpoint: u64,
    /// The sinks that get nothing until the topology is back where it was.
    #[serde(default)]
    pub mute: Vec<String>,
    /// Whether to change nothing, and answer with a preview.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct RollbackTo {
    /// The `id` of a version. By default it is the version before the latest.
    pub version: Option<u64>,
    /// Whether to change nothing, and answer with a preview.
    pub dry_run: bool,
}

/// Every query parameter of the API. Each route reads those that it needs.
#[derive(Deserialize)]
pub struct QueryParams {
    pub after: Option<String>,
    pub component: Option<String>,
    #[serde(default)]
    pub filter: String,
    pub limit: Option<u32>,
    pub rate: Option<u32>,
}

impl QueryParams {
    /// The parameter `after`, for the routes whose cursors are numbers.
    pub fn cursor(&self) -> Result<Option<u64>, ApiError> {
        let given = self.after.as_deref().filter(|text| !text.is_empty());
        given
            .map(str::parse)
            .transpose()
            .map_err(|_| ApiError::bad_request("`after` must be the `cursor` of an earlier answer"))
    }
}

/// The default and the range of a numeric query parameter.
pub struct Bounds {
    pub name: &'static str,
    pub default: u32,
    pub range: RangeInclusive<u32>,
}

pub const LOG_LIMIT: Bounds = Bounds { name: "limit", default: 500, range: 0..=10_000 };
pub const DEAD_LETTER_LIMIT: Bounds = Bounds { name: "limit", default: 100, range: 0..=1000 };
pub const TAP_RATE: Bounds = Bounds { name: "rate", default: 10, range: 1..=1000 };
pub const TRACE_RATE: Bounds = Bounds { name: "rate", default: 1, range: 1..=100 };

impl Bounds {
    /// Returns the given number if it is in range, or the default if none was given.
    pub fn check(&self, given: Option<u32>) -> Result<u32, ApiError> {
        let Self { name, default, range } = self;
        let message = || format!("`{name}` must be from {} to {}", range.start(), range.end());
        Some(given.unwrap_or(*default))
            .filter(|it| range.contains(it))
            .ok_or_else(|| ApiError::bad_request(message()))
    }
}
