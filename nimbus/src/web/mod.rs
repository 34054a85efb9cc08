//! What Nimbus serves over HTTP, on the port of its gRPC services.

mod auth;
mod changes;
mod dead_letters;
mod documents;
mod forward;
mod guard;
mod metrics;
#[cfg(test)]
mod openapi;
mod page;
mod reply;
mod request;
mod routes;
mod state;
mod views;

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::from_fn_with_state;
use axum::routing::get;
use tonic::service::Routes;

pub use self::auth::AuthConfig;
use self::reply::{ApiError, MAX_BODY_BYTES};
use crate::grpc;
use crate::server::Nimbus;

impl Nimbus {
    /// Everything that Nimbus serves on its port: gRPC, the HTTP API, the metrics and the page.
    pub fn routes(self, auth: AuthConfig) -> Routes {
        router(self, auth).into()
    }
}

fn router(nimbus: Nimbus, auth: AuthConfig) -> Router {
    let services = grpc::external_services(nimbus.clone());
    let api = routes::all()
        .into_iter()
        .fold(Router::new(), |api, route| api.route(route.path, route.handler))
        .route_layer(from_fn_with_state((nimbus.clone(), auth.onward.clone()), forward::to_leader))
        .route(routes::OPENAPI_PATH, get(page::openapi))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES));
    let own = Router::new()
        .route("/", get(page::index))
        .route("/page/{*file}", get(page::file))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics::all))
        .nest("/api/v1", api)
        .method_not_allowed_fallback(wrong_method)
        .with_state(nimbus);
    let all = services.reset_fallback().merge(own).fallback(not_found);
    all.layer(from_fn_with_state(Arc::new(auth), guard::check_request))
}

/// A standby Nimbus is ready too, since it forwards requests to the leader.
async fn readiness(State(nimbus): State<Nimbus>) -> (StatusCode, &'static str) {
    match (nimbus.term(), &*nimbus.0.leader_address.borrow()) {
        (Ok(_), _) => (StatusCode::OK, "leading\n"),
        (_, Some(_)) => (StatusCode::OK, "following\n"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "it knows of no leader\n"),
    }
}

async fn not_found(uri: Uri) -> ApiError {
    ApiError(StatusCode::NOT_FOUND, format!("there is no {}; see /api/v1/openapi.json", uri.path()))
}

async fn wrong_method(method: Method) -> ApiError {
    ApiError(
        StatusCode::METHOD_NOT_ALLOWED,
        format!("it takes no {method}; see /api/v1/openapi.json"),
    )
}
