use anyhow::Result;
use serde_json::json;
use stair_server::{Server, SlackCredentials, TokenStore};
use tokio::signal::unix::{SignalKind, signal};

use crate::session::Session;
use crate::terminal::start_line;

/// Run the team server: the alert webhook, the engine's API and the Slack bot
#[derive(clap::Args)]
pub struct Args {
    /// Listen here in place of the address under [server]
    #[arg(long, value_name = "ADDRESS:PORT")]
    listen: Option<String>,
}

pub fn run(Args { listen }: Args, session: &Session) -> Result<()> {
    let mut workspace = session.discover_workspace()?;
    if let Some(listen) = listen {
        workspace.config.server.listen = listen;
    }
    let slack = workspace.config.slack.as_ref().map(|_| SlackCredentials::from_environment()).transpose()?;
    let has_tokens = !TokenStore::from_workspace(&workspace).list()?.is_empty();
    tokio::runtime::Runtime::new()?.block_on(async {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let server = Server::start(workspace, slack).await?;
        session.print_result(&json!({ "url": server.get_url() }), || {
            start_line().with_text("Listening on ").with_code(server.get_url()).print()
        })?;
        if !has_tokens {
            session.print_status(
                start_line()
                    .with_text("Every caller needs a token: ")
                    .with_code("stair token create NAME --role source"),
            );
        }
        let stopped = async {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            start_line().with_text("Stopping. A change that has begun is finished first.").eprint();
        };
        server.run(stopped).await;
        Ok(())
    })
}
