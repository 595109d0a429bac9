//! One file per subcommand. Each has `Args`, whose doc comment is its help, and `run(Args, &Session)`.

mod accept;
mod add;
mod amend;
mod answer;
mod approve;
mod backup;
mod calibrate;
mod capabilities;
mod changes;
mod choose;
mod close;
mod completions;
mod demo;
mod doctor;
mod done;
mod evidence;
mod experience;
mod export;
mod extend;
mod feedback;
mod init;
mod list;
mod lsp;
mod manual;
mod mappings;
mod open;
mod pause;
mod plan;
mod propose;
mod range;
mod reject;
mod report;
mod resume;
mod rules;
mod run;
mod schema;
mod serve;
mod show;
mod timeline;
mod token;
mod undo;
mod verify;

use anyhow::Result;

use crate::session::Session;

macro_rules! subcommands {
    ($($heading:literal: $($name:ident => $module:ident,)+)+) => {
        pub const GROUPS: &[(&str, &[&str])] = &[$(($heading, &[$(stringify!($module),)+]),)+];

        #[derive(clap::Subcommand)]
        pub enum Subcommand { $($($name($module::Args),)+)+ }

        impl Subcommand {
            pub fn run(self, session: &Session) -> Result<()> {
                match self { $($(Self::$name(args) => $module::run(args, session),)+)+ }
            }
        }
    };
}

// In the order of `stair --help`.
subcommands! {
    "Working an incident":
    Open => open,
    Add => add,
    List => list,
    Show => show,
    Run => run,
    Plan => plan,
    Approve => approve,
    Reject => reject,
    Feedback => feedback,
    Answer => answer,
        Done => done,
        Accept => accept,
    Choose => choose,
    Amend => amend,
    Propose => propose,
    Changes => changes,
    Extend => extend,
    Undo => undo,
    Pause => pause,
    Resume => resume,
    Timeline => timeline,
    Evidence => evidence,
    Capabilities => capabilities,
    Rules => rules,

    "After an incident":
    Close => close,
    Report => report,
    Export => export,
    Verify => verify,
    Backup => backup,

    "Setting up":
    Init => init,
    Doctor => doctor,
    Mappings => mappings,

    "Serving a team":
    Serve => serve,
    Token => token,

    "Editors":
    Lsp => lsp,

    "Learning":
    Calibrate => calibrate,
    Experience => experience,

    "The range":
    Demo => demo,
    Range => range,

    "Packaging":
    Completions => completions,
    Manual => manual,
    Schema => schema,
}
