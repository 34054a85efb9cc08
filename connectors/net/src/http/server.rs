//! Accepts and serves the connections of the `http` and `request` spouts.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{ALLOW, CONTENT_TYPE, EXPECT, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};

use super::handler::{Answer, ErrorResponse, Service, full, next_chunk};
use crate::listen::accept;
use crate::tls::{Acceptor, Connection};

/// Beyond `max_connections`, this many connections get a 429. Further ones wait to be accepted.
const OVERFLOW_CONNECTIONS: usize = 64;

/// The size of a connection's buffer, which also limits the head of a request.
const BUFFER_BYTES: usize = 64 << 10;

/// How long a rejected client has to finish sending, and to read the response.
const LINGER: Duration = Duration::from_secs(5);

/// Serves the port. Dropping the future closes the port, and closes each connection after its
/// response.
pub async fn serve(
    listener: TcpListener,
    acceptor: Acceptor,
    handler: Arc<impl Service>,
    connections: usize,
) {
    let (_running, stopped) = watch::channel(());
    let (permits, served) =
        (Arc::new(Semaphore::new(connections + OVERFLOW_CONNECTIONS)), connections);
    let served = Arc::new(Semaphore::new(served));
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let (stream, peer) = accept(&listener).await;
        let (acceptor, handler, stopped) = (acceptor.clone(), handler.clone(), stopped.clone());
        let service = served.clone().try_acquire_owned();
        tokio::spawn(async move {
            if let Some(stream) = acceptor.handshake(stream, peer).await {
                serve_connection(stream, peer, service.is_ok().then_some(&*handler), stopped).await;
            }
            drop((permit, service));
        });
    }
}

async fn serve_connection(
    stream: Box<dyn Connection>,
    peer: SocketAddr,
    handler: Option<&impl Service>,
    mut stopped: watch::Receiver<()>,
) {
    let read_timeout = handler.map_or(LINGER, |handler| handler.timeout().max(LINGER));
    let (progress, mut progressed) = watch::channel(());
    let service = service_fn(|request| {
        progress.send_replace(());
        answer(request, peer, handler)
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(read_timeout).max_buf_size(BUFFER_BYTES);
    let mut connection =
        pin!(builder.keep_alive(handler.is_some()).serve_connection(TokioIo::new(stream), service));
    loop {
        tokio::select! {
            _ = &mut connection => return,
            _ = progressed.changed() => {}
            // This is longer than a head, a body and the wait for acks can take together, so the
            // client must have stopped reading its responses.
            () = sleep(read_timeout * 5) => return,
            _ = stopped.changed() => break,
        }
    }
    connection.as_mut().graceful_shutdown();
    timeout(LINGER, connection).await.ok();
}

async fn answer(
    request: Request<Incoming>,
    peer: SocketAddr,
    handler: Option<&impl Service>,
) -> Result<Response<String>, Infallible> {
    let (head, mut body) = request.into_parts();
    let taken = match handler {
        Some(handler) => handler.respond(&head, &mut body, peer).await,
        None => Err(full()),
    };
    let (status, content_type, reply) = match taken {
        Ok(Answer::Json(text)) => (StatusCode::OK, "application/json", text + "\n"),
        Ok(Answer::Text(text)) => (StatusCode::OK, "text/plain; charset=utf-8", text),
        Err(ErrorResponse(status, cause)) => {
            (status, "application/json", format!("{}\n", json!({ "error": cause })))
        }
    };
    // Closing with an unread body resets the connection, and the client would miss the response.
    if !head.headers.contains_key(EXPECT) && status != StatusCode::REQUEST_TIMEOUT {
        let discard = async { while let Some(Ok(_)) = next_chunk(&mut body).await {} };
        timeout(LINGER, discard).await.ok();
    }
    let advice = match status.as_u16() {
        401 => Some((WWW_AUTHENTICATE, "Bearer")),
        405 => Some((ALLOW, "POST")),
        429 | 503 => Some((RETRY_AFTER, "1")),
        _ => None,
    };
    let mut response = Response::new(reply);
    *response.status_mut() = status;
    for (name, value) in advice
        .into_iter()
        .chain([(CONTENT_TYPE, content_type), (hyper::header::X_CONTENT_TYPE_OPTIONS, "nosniff")])
    {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    Ok(response)
}
