//! A supervisor's liveness and readiness endpoints. They reveal nothing else, so they need no
//! token.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Context;
use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use gale_proto::{Listener, transport};

pub fn serve(address: SocketAddr, is_connected: Arc<AtomicBool>) -> anyhow::Result<()> {
    let listener =
        Listener::bind(address, None).with_context(|| format!("cannot listen on {address}"))?;
    let readiness = async move || match is_connected.load(Relaxed) {
        true => (StatusCode::OK, "connected\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "it has no leader\n"),
    };
    let routes = Router::new().route("/healthz", get("ok\n")).route("/readyz", get(readiness));
    tokio::spawn(
        transport::server()
            .accept_http1(true)
            .add_routes(routes.into())
            .serve_with_incoming(listener),
    );
    Ok(())
}
