use anyhow::Result;

use crate::session::Session;
use crate::terminal;

/// Print the JSON Schema of stair.toml
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, _: &Session) -> Result<()> {
    let generator = schemars::generate::SchemaSettings::draft07().into_generator();
    let mut schema = generator.into_root_schema_for::<stair_config::Config>();
    schema.insert("title".into(), stair_config::CONFIG_FILE.into());
    terminal::print_json(&schema)
}
