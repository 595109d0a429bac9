//! Token authentication and role checks.

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use stair_api::{Actor, Channel, ErrorKind, RequestId};

use super::{HttpError, SharedState};
use crate::{Principal, Role};

#[derive(Clone)]
pub struct Caller {
    pub principal: Principal,
    pub token: String,
}

impl Caller {
    /// The name is the token's. A client says only which of its front ends is asking.
    pub fn to_actor(&self, claimed: Option<Channel>) -> Actor {
        let via = claimed.filter(|via| matches!(via, Channel::Cli | Channel::Editor)).unwrap_or(Channel::Api);
        Actor { name: self.principal.name.clone(), via }
    }

    /// Prefixes `id` with the token's name, so that no caller can replay or cancel another's request.
    pub fn scope_request_id(&self, id: &RequestId) -> RequestId {
        RequestId(format!("{}/{}", self.principal.name, id.0))
    }
}

pub async fn require_token(State(app): SharedState, mut request: Request, next: Next) -> Result<Response, HttpError> {
    let unauthorised = |cause| HttpError(StatusCode::UNAUTHORIZED, ErrorKind::Forbidden.error(cause));
    let token = parse_bearer_token(request.headers());
    let token = token.ok_or_else(|| unauthorised("this needs the header Authorization: Bearer TOKEN"))?;
    let principal = app.tokens.find_principal(&token)?;
    let principal =
        principal.ok_or_else(|| unauthorised("the team server does not know this token, or it was revoked"))?;
    request.extensions_mut().insert(Caller { principal, token });
    Ok(next.run(request).await)
}

fn parse_bearer_token(headers: &HeaderMap) -> Option<String> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim().to_owned())
}

pub async fn require_responder(caller: Extension<Caller>, request: Request, next: Next) -> Result<Response, HttpError> {
    let Principal { name, role, .. } = &caller.principal;
    if *role < Role::Responder {
        return Err(ErrorKind::Forbidden.error(format!("{name} has a {role} token, which only sends alerts")).into());
    }
    Ok(next.run(request).await)
}
