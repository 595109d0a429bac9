use anyhow::Result;
use stair_api::Channel;
use stair_lsp::ServerOptions;

use crate::session::Session;

/// Run the language server for incident notebooks, on stdin and stdout
#[derive(clap::Args)]
pub struct Args {
    /// Many editors pass this to every language server
    #[arg(long, hide = true)]
    stdio: bool,
}

pub fn run(_: Args, _: &Session) -> Result<()> {
    limit_malloc_arenas();
    let actor = stair_config::get_local_actor(Channel::Editor);
    Ok(stair_lsp::serve(ServerOptions {
        actor,
        connect: stair_server::connect_engine,
        technique: stair_intake::find_technique,
    })?)
}

/// Plans run on any thread, and with per-thread arenas glibc would retain each thread's peak memory.
#[allow(unsafe_code)]
fn limit_malloc_arenas() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes two integers, and no other thread has started.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}
