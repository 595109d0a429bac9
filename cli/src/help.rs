//! `stair --help`, with the subcommands under headings, which clap cannot do by itself.

use clap::{Command, CommandFactory};

use crate::Cli;
use crate::commands::GROUPS;

pub fn build_command() -> Command {
    let command = Cli::command();
    let (heading, literal) = (*command.get_styles().get_header(), *command.get_styles().get_literal());
    let mut template = String::from("{about}\n\n{usage-heading} {usage}\n");
    for (title, names) in GROUPS {
        template += &format!("\n{heading}{title}:{heading:#}\n");
        for subcommand in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let about = subcommand.get_about().unwrap_or_default();
            template += &format!("  {literal}{:<14}{literal:#}{about}\n", subcommand.get_name());
        }
    }
    command.help_template(format!("{template}\n{heading}Options:{heading:#}\n{{options}}{{after-help}}"))
}
