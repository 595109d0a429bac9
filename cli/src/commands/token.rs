use std::io::IsTerminal;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;
use stair_server::{Role, TokenStore};

use crate::session::Session;
use crate::terminal::{print_table, start_line};

/// Create, list and revoke the team server's tokens, or use one
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: TokenSubcommand,
}

#[derive(clap::Subcommand)]
enum TokenSubcommand {
    /// Create a token in the server's workspace. It is shown once
    Create {
        /// Who or what will use it, as the record will name them
        name: String,
        /// A source only sends alerts. A responder also reads and decides. A lead also answers questions and closes
        #[arg(long, value_parser = PossibleValuesParser::new(["source", "responder", "lead"]).try_map(|role| role.parse::<Role>()))]
        role: Role,
    },
    /// List the tokens of the server's workspace
    List,
    /// Revoke every token of that name, with effect from the next request
    Revoke { name: String },
    /// Read a token from stdin, check it with the server under [remote], and save it for this workspace
    Use,
}

pub fn run(Args { action }: Args, session: &Session) -> Result<()> {
    let workspace = session.discover_workspace()?;
    let tokens = TokenStore::from_workspace(&workspace);
    match action {
        TokenSubcommand::Create { name, role } => {
            let token = tokens.create(&name, role)?;
            session.print_result(&json!({ "token": token, "name": name, "role": role }), || {
                start_line().with_unredacted(&token).print();
                start_line()
                    .with_dim(format!("A {role} token for {name}. Only its hash is stored, so copy it now."))
                    .eprint();
            })
        }
        TokenSubcommand::List => {
            let holders = tokens.list()?;
            let rows = holders.iter().map(|holder| {
                let created = stair_api::format::format_minute(holder.created);
                [
                    start_line().with_bold(&holder.name),
                    start_line().with_text(holder.role),
                    start_line().with_text(created),
                ]
            });
            session.print_result(&holders, || match holders.is_empty() {
                true => start_line()
                    .with_text("There are no tokens here. Make one with ")
                    .with_code("stair token create")
                    .print(),
                false => print_table(["NAME", "ROLE", "CREATED"], rows),
            })
        }
        TokenSubcommand::Revoke { name } => {
            let revoked = tokens.revoke(&name)?;
            session.print_result(&json!({ "revoked": revoked }), || {
                start_line().with_text("Revoked ").with_bold(&name).print()
            })
        }
        TokenSubcommand::Use => {
            let holder = stair_server::use_token(&workspace, &read_token()?)?;
            session.print_result(&holder, || {
                start_line()
                    .with_text("You are ")
                    .with_bold(&holder.name)
                    .with_text(format!(", a {}", holder.role))
                    .print()
            })
        }
    }
}

fn read_token() -> Result<String> {
    if std::io::stdin().is_terminal() {
        start_line().with_text("Token: ").print_prompt();
        return Ok(console::Term::stderr().read_secure_line()?);
    }
    Ok(std::io::read_to_string(std::io::stdin())?)
}
