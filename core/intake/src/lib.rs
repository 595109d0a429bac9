//! Parses alerts and logs of any supported format, and aggregates them into behaviours.

mod aggregates;
mod command_rules;
mod flow;
pub mod gaps;
mod input;
mod ioc_extraction;
pub mod limits;
mod lines;
mod mapping;
mod mapping_check;
mod merge;
mod normalize;
mod overflow;
mod parsed_event;
mod read_ahead;
mod reader;
mod records;
mod retention;
mod sources;
mod technique;
mod threat;
mod time;
mod web;

use std::io::Read;
use std::path::Path;

pub use input::open_text_reader;
pub use mapping_check::{MappingCheck, check_mappings};
pub use sources::open_sources;
use stair_api::Result;
use stair_types::facts::*;
pub use technique::find_technique;
pub use time::Clock;

use crate::limits::Limits;
use crate::mapping::Mappings;

pub struct Intake {
    mappings: Mappings,
    pub limits: Limits,
}

impl Intake {
    /// `mappings_directory` contains custom mappings, and need not exist.
    pub fn new(mappings_directory: &Path) -> Result<Self> {
        Ok(Self { mappings: Mappings::load(mappings_directory)?, limits: Limits::default() })
    }

    /// Fails only if `input` has no readable record, or exceeds a limit.
    pub fn read(&self, input: &mut (dyn Read + Send), clock: &Clock) -> Result<ParsedInput> {
        reader::read_input(input, &self.mappings, clock, self.limits)
    }
}
