//! The middleware that every request passes. It keeps out callers with no token, and other sites
//! that would use a browser to read from Gale or to act on it.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::http::uri::Authority;
use axum::http::{StatusCode, Version};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use gale_proto::{Caller, version};

use super::auth::{AuthConfig, is_grpc};
use super::reply::ApiError;

const FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

const HEADERS: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

pub async fn check_request(
    State(auth): State<Arc<AuthConfig>>,
    mut request: Request,
    next: Next,
) -> Response {
    let is_grpc = is_grpc(&request);
    let mut response = match (check(&auth, &mut request), is_grpc) {
        (Ok(()), true) => return next.run(request).await,
        (Ok(()), false) => next.run(request).await,
        (Err(status), true) if check_grpc(&request).is_ok() => return status.into_http(),
        (Err(status), _) => ApiError::from(status).into_response(),
    };
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
        .headers_mut()
        .extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn check(auth: &AuthConfig, request: &mut Request) -> tonic::Result<()> {
    let path = request.uri().path();
    if ["/healthz", "/readyz"].contains(&path) {
        return Ok(());
    }
    let from_browser =
        if is_grpc(request) { check_grpc(request) } else { check_http(request, auth) };
    from_browser.map_err(tonic::Status::permission_denied)?;
    // The page's files need no token: they are the same for everyone, and include the sign-in form.
    if path == "/" || path.starts_with("/page/") {
        return Ok(());
    }
    let permission = auth.permission_of(request)?;
    version::check(request.headers(), "Nimbus")?;
    request.extensions().get().into_iter().for_each(Caller::mark_authenticated);
    request.extensions_mut().insert(permission);
    Ok(())
}

/// Refuses gRPC calls from browsers, because an HTML form can post bytes that pass for a message.
fn check_grpc(request: &Request) -> Result<(), String> {
    let is_of_browser =
        [header::ORIGIN, FETCH_SITE].iter().any(|it| request.headers().contains_key(it));
    let is_grpc = request.version() == Version::HTTP_2 && !is_of_browser;
    is_grpc.then_some(()).ok_or_else(|| "this path is for gRPC; use /api/v1".into())
}

fn check_http(request: &Request, auth: &AuthConfig) -> Result<(), String> {
    let text = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let (path, authority) =
        (request.uri().path(), request.uri().authority().map(Authority::as_str));
    let host = text(header::HOST).or(authority).unwrap_or("localhost");
    if auth.tokens.is_empty() {
        check_host(host, &auth.hosts)?;
    }
    // Any site may link to the page, which has no data of its own.
    let is_own = match (text(FETCH_SITE), text(header::ORIGIN)) {
        _ if path == "/" => true,
        (Some(site), _) => matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").is_some_and(|(_, from)| from == host),
        (None, None) => true,
    };
    is_own.then_some(()).ok_or_else(|| "a page of another site may not use this".into())
}

/// Guards against DNS rebinding: a site can point a name of its own at this machine, and would then
/// count as the same site. The site would still have no token, so this matters only when Nimbus
/// needs none.
fn check_host(host: &str, hosts: &[String]) -> Result<(), String> {
    let authority: Authority = host.parse().map_err(|_| "the request's `Host` is malformed")?;
    let name = authority.host();
    let is_known = name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || hosts
            .iter()
            .map(|it| &**it)
            .chain(["localhost"])
            .any(|it| it.eq_ignore_ascii_case(name));
    let help = "use its IP address, or start Nimbus with `--public-host` and that name";
    is_known.then_some(()).ok_or_else(|| format!("it is not known as `{name}`; {help}"))
}
