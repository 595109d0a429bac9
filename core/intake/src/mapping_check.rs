//! Validates custom mappings against their samples.

use std::fs::File;
use std::path::{Path, PathBuf};

use stair_api::{ErrorKind, Result};

use crate::limits::Limits;
use crate::mapping::{Mappings, list_mapping_files, load_mapping};
use crate::{Clock, ParsedInput};

#[derive(Debug)]
pub struct MappingCheck {
    pub file: PathBuf,
    /// The parsed sample, or the error in the mapping or its sample.
    pub outcome: Result<ParsedInput>,
}

/// Each `NAME.toml` must load, and must itself read every record of `NAME.sample`, with a time and a party.
pub fn check_mappings(directory: &Path, clock: &Clock) -> Result<Vec<MappingCheck>> {
    let files = list_mapping_files(directory)?;
    // Loaded together, since one mapping can shadow another.
    let mappings = Mappings::new(files.iter().filter_map(|file| load_mapping(file).ok()).collect());
    Ok(files.into_iter().map(|file| MappingCheck { outcome: check_mapping(&file, &mappings, clock), file }).collect())
}

fn check_mapping(file: &Path, mappings: &Mappings, clock: &Clock) -> Result<ParsedInput> {
    let name = load_mapping(file)?.format.name;
    let sample = file.with_extension("sample");
    let build_error = |cause: String| ErrorKind::Invalid.error(format!("{}: {cause}", sample.display()));
    let mut input = File::open(&sample)
        .map_err(|error| build_error(format!("a mapping needs a sample in the same directory: {error}")))?;
    let parsed = crate::reader::read_input(&mut input, mappings, clock, Limits::default())
        .map_err(|error| build_error(error.message))?;
    if let Some((line, cause)) = parsed.problems.first() {
        return Err(build_error(format!("line {line}: {cause}")));
    }
    if let Some(other) = parsed.formats.iter().find(|format| **format != name) {
        return Err(build_error(format!("a record is read as {other} and not as {name}; check `when` and `order`")));
    }
    for behaviour in &parsed.behaviours {
        let (observation, line) = (&behaviour.what, behaviour.sightings[0].line);
        if behaviour.get_first_time().is_none() {
            return Err(build_error(format!("line {line}: no time was found; check `fields.time`")));
        }
        if observation.remote.is_none()
            && observation.host.is_none()
            && observation.account.is_none()
            && observation.mentions.is_empty()
        {
            return Err(build_error(format!("line {line}: no machine, account or object was found; check `fields`")));
        }
    }
    Ok(parsed)
}
