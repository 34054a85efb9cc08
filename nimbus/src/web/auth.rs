//! Who may do what on Nimbus's port.

use axum::extract::Request;
use axum::http::Method;
use gale_proto::{Access, Token};

/// The gRPC calls that a read-only token may make. Calls that give out code, whole checkpoints
/// or `--set` values are left out on purpose.
const READ_ONLY_CALLS: [&str; 9] = [
    "GetHistory",
    "FindLeader",
    "Watch",
    "GetCluster",
    "GetLogs",
    "GetDeadLetters",
    "GetTasks",
    "Tap",
    "GetTraces",
];

#[derive(Clone, Debug, Default)]
pub struct AuthConfig {
    /// The tokens that allow everything. If there are none, every caller may do everything.
    pub tokens: Vec<Token>,
    pub read_tokens: Vec<Token>,
    /// The host names that this Nimbus is known by, beside its IP addresses.
    pub hosts: Vec<String>,
    /// How this Nimbus reaches the leader when it forwards a request.
    pub onward: Access,
}

/// What a caller may do. The guard adds this to the extensions of each request that it lets in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    Full,
    ReadOnly,
}

impl AuthConfig {
    pub(super) fn permission_of(&self, request: &Request) -> tonic::Result<Permission> {
        let has = |tokens: &[Token]| tokens.iter().any(|token| token.is_in(request.headers()));
        if self.tokens.is_empty() || has(&self.tokens) {
            return Ok(Permission::Full);
        }
        match (has(&self.read_tokens), request.headers().contains_key("authorization")) {
            (true, _) if is_read_only(request) => Ok(Permission::ReadOnly),
            (true, _) => Err(tonic::Status::permission_denied("the token is read-only")),
            (_, true) => Err(tonic::Status::unauthenticated("the token is wrong")),
            _ if is_grpc(request) => Err(tonic::Status::unauthenticated(
                "it needs a token; give `--token` or set GALE_TOKEN",
            )),
            _ => {
                Err(tonic::Status::unauthenticated("send a token as `Authorization: Bearer TOKEN`"))
            }
        }
    }
}

pub fn is_grpc(request: &Request) -> bool {
    request.uri().path().starts_with("/gale.v1.")
}

fn is_read_only(request: &Request) -> bool {
    match request.uri().path().strip_prefix("/gale.v1.Control/") {
        Some(call) => READ_ONLY_CALLS.contains(&call),
        None => !is_grpc(request) && [Method::GET, Method::HEAD].contains(request.method()),
    }
}
