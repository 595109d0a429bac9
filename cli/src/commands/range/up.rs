use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::json;
use stair_config::Workspace;
use stair_range::{Case, Drill, Response};

use super::{prepare_sandbox, print_score};
use crate::session::Session;
use crate::terminal::{Spinner, start_line};

/// Stage a case and leave it running, as a drill for the command line, an editor or Slack
#[derive(clap::Args)]
pub struct Args {
    case: String,
    /// Where stair.toml and the alerts go [default: ./CASE]
    folder: Option<PathBuf>,
    /// The seed that names, paths, addresses and payloads come from
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

pub fn run(Args { case, folder: directory, seed }: Args, session: &Session) -> Result<()> {
    let case = Case::find(&case)?;
    let directory = std::path::absolute(directory.unwrap_or_else(|| case.name.clone().into()))?;
    let empty = !directory.exists() || directory.read_dir()?.next().is_none();
    ensure!(empty, "{} is not empty; name a new directory for the drill", directory.display());
    prepare_sandbox()?;
    let spinner = Spinner::new(&format!("Staging {}", case.name));
    let drill = Drill::stage(&case, seed)?;
    let alerts = drill.write_workspace(&directory)?;
    drop(spinner);

    let ssh_config = drill.get_sandbox().get_ssh_config_path();
    session.print_result(&json!({ "folder": directory, "alerts": alerts, "ssh_config": ssh_config }), || {
        start_line().with_success("The drill is up. ").with_text("As root, in another terminal:").print();
        start_line().with_code(format!("  cd {} && stair open alerts/*", directory.display())).print();
        for host in drill.list_servers() {
            let login = format!("  ssh -F {} {}", ssh_config.display(), host.get_address());
            start_line().with_code(login).with_dim(format!("  # {}", host.name)).print();
        }
        start_line().with_text("Enter scores your response and ends the drill. Ctrl-C just ends it.").print();
    })?;
    if std::io::stdin().read_line(&mut String::new())? == 0 {
        // With no input, as in the background, only a signal ends it.
        loop {
            std::thread::park();
        }
    }
    let response = load_response(&directory)?;
    let checks = drill.run_checks(&response)?;
    print_score(&checks, &response, session);
    Ok(())
}

fn load_response(directory: &Path) -> Result<Response> {
    let engine = stair_server::connect_engine(&Workspace::discover(directory)?)?;
    engine
        .list_incidents()?
        .first()
        .map_or(Ok(Response::default()), |newest| Response::from_incident(&*engine, newest.id))
}
