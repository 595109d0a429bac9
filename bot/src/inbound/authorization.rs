//! Authorization of Slack users, and the names under which their decisions are recorded.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde_json::Value;
use stair_api::{Actor, Channel, ErrorKind, Result};
use stair_config::SlackMember;

use super::Sender;
use crate::Bot;
use crate::action_payload::ActionPayload;
use crate::slack::web::{ApiResult, call_with_retries};

/// Short enough for a removal to apply promptly, and long enough for Slack's limit of 20 lookups a minute.
const GROUP_CACHE_TTL: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub enum RequiredRole {
    Approver,
    Lead,
    ApproverOrLead,
}

impl RequiredRole {
    pub fn from_payload(payload: ActionPayload) -> Self {
        match payload {
            ActionPayload::Approve(_)
            | ActionPayload::DoneByHand(_)
            | ActionPayload::MarkDone(_)
            | ActionPayload::Undo(_) => Self::Approver,
            ActionPayload::Choice(..)
            | ActionPayload::Answer(_)
            | ActionPayload::FalseAlarm(_)
            | ActionPayload::AcceptGap(..) => Self::Lead,
            _ => Self::ApproverOrLead,
        }
    }
}

/// The users of each group, and when they were looked up.
#[derive(Default)]
pub struct GroupCache(tokio::sync::Mutex<HashMap<String, (Instant, Vec<Value>)>>);

impl Bot {
    /// Fails closed if a group lookup fails.
    pub(super) async fn authorize_sender(&self, sender: &Sender, required_role: RequiredRole) -> Result<Actor> {
        let (approvers, leads) = (&self.slack.approvers[..], self.create_renderer().get_leads());
        let (members, title) = match required_role {
            RequiredRole::Approver => (approvers.to_vec(), "approvers"),
            RequiredRole::Lead => (leads.to_vec(), "leads"),
            RequiredRole::ApproverOrLead => ([approvers, leads].concat(), "approvers and leads"),
        };
        let is_member = self.is_member(&sender.user, &members).await.map_err(|failure| {
            self.log_failure("look up a user group", &failure);
            ErrorKind::Unreachable
                .error(format!("Nothing was done, because your user group could not be checked ({failure})."))
        })?;
        if !is_member {
            tracing::warn!(user = ?sender.user, "refused a Slack user who is not among the {title}");
            let message =
                format!("Nothing was done: only the {title} named in stair.toml may do this, and you are not one.");
            return Err(ErrorKind::Forbidden.error(message));
        }
        let user = &sender.user;
        let name = match (self.slack.names.get(user), self.store.resolve_user_name(user, sender.name.as_deref())?) {
            (Some(token_name), _) => token_name.clone(),
            (None, Some(name)) => format!("{name} ({user})"),
            (None, None) => user.clone(),
        };
        Ok(Actor { name, via: Channel::Slack })
    }

    pub(super) async fn is_lead(&self, sender: &Sender) -> bool {
        self.is_member(&sender.user, self.create_renderer().get_leads()).await.unwrap_or(false)
    }

    async fn is_member(&self, user: &str, members: &[SlackMember]) -> ApiResult<bool> {
        if members.contains(&SlackMember::User(user.into())) {
            return Ok(true);
        }
        let mut result = Ok(false);
        for member in members {
            let SlackMember::Group(group) = member else { continue };
            match call_with_retries(|| self.is_in_group(user, group)).await {
                Ok(true) => return Ok(true),
                Ok(false) => {}
                Err(failure) => result = Err(failure),
            }
        }
        result
    }

    async fn is_in_group(&self, user: &str, group: &str) -> ApiResult<bool> {
        let mut groups = self.groups.0.lock().await;
        if groups.get(group).is_none_or(|(fetched_at, _)| fetched_at.elapsed() > GROUP_CACHE_TTL) {
            let response = self.web.get("usergroups.users.list", &[("usergroup", group)]).await?;
            groups.insert(group.into(), (Instant::now(), response["users"].as_array().cloned().unwrap_or_default()));
        }
        Ok(groups[group].1.iter().any(|member| member == user))
    }
}
