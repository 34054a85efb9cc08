//! Forwards API requests from a standby Nimbus to the leader, so that the address of any Nimbus
//! will do.

use axum::body::Body;
use axum::extract::{OriginalUri, Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{HeaderName, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use gale_proto::{Access, transport};
use tower::ServiceExt;

use super::reply::ApiError;
use crate::server::Nimbus;

/// Marks a forwarded request, so that two Nimbuses that each take the other for the leader do not
/// pass it back and forth.
const FORWARDED: HeaderName = HeaderName::from_static("gale-forwarded");

pub async fn to_leader(
    State((nimbus, access)): State<(Nimbus, Access)>,
    OriginalUri(uri): OriginalUri,
    request: Request,
    next: Next,
) -> Response {
    let may_forward = nimbus.term().is_err() && !request.headers().contains_key(FORWARDED);
    let Some(leader) = nimbus.0.leader_address.borrow().clone().filter(|_| may_forward) else {
        return next.run(request).await;
    };
    let forward = async {
        let mut copy = Request::builder().method(request.method()).uri(uri).header(FORWARDED, "1");
        for name in [CONTENT_TYPE, AUTHORIZATION] {
            for value in request.headers().get_all(&name) {
                copy = copy.header(&name, value);
            }
        }
        let copy = copy.body(tonic::body::Body::new(request.into_body()))?;
        let channel = access.channel(&leader, transport::NIMBUS_PING_TIMEOUT).await?;
        Ok::<_, axum::BoxError>(channel.oneshot(copy).await?.map(Body::new))
    };
    forward.await.unwrap_or_else(|error| {
        let message = format!("cannot reach the leader, {leader}: {}", transport::cause(&*error));
        ApiError(StatusCode::SERVICE_UNAVAILABLE, message).into_response()
    })
}
