//! The table of the HTTP API's routes, under `/api/v1`.
//!
//! To add a route, add a line here and an entry in `openapi.rs`. A test fails while the two differ.

use axum::handler::Handler;
use axum::routing::{MethodFilter, MethodRouter, on};

use super::{changes, dead_letters, state, views};
use crate::server::Nimbus;

/// The one route that is not in the table, because every Nimbus answers it without the leader.
pub const OPENAPI_PATH: &str = "/openapi.json";

pub struct Route {
    #[cfg(test)]
    pub method: MethodFilter,
    pub path: &'static str,
    pub handler: MethodRouter<Nimbus>,
}

pub fn all() -> Vec<Route> {
    vec![
        route(MethodFilter::GET, "/cluster", views::cluster),
        route(MethodFilter::DELETE, "/supervisors/{name}", changes::forget),
        route(MethodFilter::POST, "/supervisors/{name}/drain", changes::drain),
        route(MethodFilter::POST, "/supervisors/{name}/undrain", changes::undrain),
        route(MethodFilter::GET, "/topologies", views::topologies),
        route(MethodFilter::GET, "/topologies/{name}", views::topology),
        route(MethodFilter::DELETE, "/topologies/{name}", changes::remove),
        route(MethodFilter::GET, "/topologies/{name}/tasks", views::tasks),
        route(MethodFilter::GET, "/topologies/{name}/history", views::history),
        route(MethodFilter::GET, "/topologies/{name}/errors", views::errors),
        route(MethodFilter::GET, "/topologies/{name}/logs", views::logs),
        route(MethodFilter::GET, "/topologies/{name}/dead-letters", dead_letters::latest),
        route(MethodFilter::GET, "/topologies/{name}/dead-letters/search", dead_letters::search),
        route(MethodFilter::GET, "/topologies/{name}/dead-letters/{id}", dead_letters::get),
        route(MethodFilter::GET, "/topologies/{name}/tap/{component}", views::tap),
        route(MethodFilter::GET, "/topologies/{name}/traces", views::traces),
        route(MethodFilter::GET, "/topologies/{name}/versions", views::versions),
        route(MethodFilter::GET, "/topologies/{name}/state/{bolt}", state::get),
        route(MethodFilter::GET, "/topologies/{name}/state/{bolt}/{*key}", state::get),
        route(MethodFilter::POST, "/topologies/{name}/rewind", changes::rewind),
        route(MethodFilter::POST, "/topologies/{name}/rollback", changes::rollback),
        route(MethodFilter::POST, "/topologies/{name}/activate", changes::activate),
        route(MethodFilter::POST, "/topologies/{name}/deactivate", changes::deactivate),
        route(MethodFilter::POST, "/topologies/{name}/kill", changes::kill),
        route(MethodFilter::POST, "/topologies/{name}/rebalance", changes::rebalance),
        route(MethodFilter::POST, "/topologies/{name}/dead-letters/replay", changes::replay),
    ]
}

fn route<T: 'static>(
    method: MethodFilter,
    path: &'static str,
    handler: impl Handler<T, Nimbus>,
) -> Route {
    Route {
        #[cfg(test)]
        method,
        path,
        handler: on(method, handler),
    }
}
