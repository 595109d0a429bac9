//! Checks the bot's tokens, channel and user groups, without posting anything.

use serde_json::json;
use stair_api::Result;
use stair_config::{Slack, SlackMember};

use crate::Credentials;
use crate::slack::web::{ApiError, ApiResult, WebApiClient};

pub struct PreflightCheck {
    pub subject: String,
    pub failure: Option<String>,
    pub remedy: &'static str,
}

fn build_check(subject: &str, response: ApiResult, remedy: &'static str) -> PreflightCheck {
    let remedy = match &response {
        Err(ApiError::Rejected(code)) if code == "missing_scope" => {
            "Give the app the scopes of its manifest, and install it again."
        }
        Err(ApiError::NoResponse(_)) => "Check slack.api_url and this machine's way out to it.",
        _ => remedy,
    };
    PreflightCheck { subject: subject.into(), failure: response.err().map(|failure| failure.to_string()), remedy }
}

pub async fn run_slack_preflight(slack: &Slack, credentials: &Credentials) -> Result<Vec<PreflightCheck>> {
    let web = WebApiClient::new(&slack.api_url, &credentials.bot_token)?;
    let mut checks = vec![build_check(
        "SLACK_BOT_TOKEN",
        web.post("auth.test", &json!({})).await,
        "Copy the app's bot token, which starts with xoxb-.",
    )];
    if checks[0].failure.is_some() {
        return Ok(checks);
    }
    if let Some(token) = &credentials.app_token {
        let response = web.with_token(token).post("apps.connections.open", &json!({})).await;
        checks.push(build_check(
            "SLACK_APP_TOKEN",
            response,
            "Turn on Socket Mode, and make an app token with connections:write.",
        ));
    }
    let history = web.get("conversations.history", &[("channel", &slack.channel.0), ("limit", "1")]).await;
    checks.push(build_check("channel", history, "Check slack.channel, and invite the bot to it."));
    for member in slack.approvers.iter().chain(&slack.leads) {
        if let SlackMember::Group(group) = member {
            let members = web.get("usergroups.users.list", &[("usergroup", group)]).await;
            checks.push(build_check(&format!("group {group}"), members, "Check the user group's id."));
        }
    }
    Ok(checks)
}
