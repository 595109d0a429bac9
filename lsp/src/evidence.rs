//! Read-only, redacted copies of evidence, for the editor to open at a line.

use std::fs;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::PathBuf;

use stair_api::{ErrorKind, Evidence, EvidenceForm, EvidenceRef, Incident, Result};
use tower_lsp_server::ls_types::{Location, Position, Range, Uri};

use crate::notebook::format::get_file_name;
use crate::server_state::project::{Project, get_workspace_layout};

pub fn locate_evidence(project: &Project, incident: &Incident, pointer: &EvidenceRef) -> Result<Location> {
    let missing = || {
        ErrorKind::NotFound.error(format!("{} has no evidence with SHA-256 {}", incident.summary.id, pointer.sha256))
    };
    let evidence = incident.evidence.iter().find(|evidence| evidence.sha256 == *pointer.sha256).ok_or_else(missing)?;
    let line = Position::new(u32::try_from(pointer.line.saturating_sub(1)).unwrap_or(u32::MAX), 0);
    Ok(Location::new(
        Uri::from_file_path(write_redacted_copy(project, evidence)?).ok_or_else(missing)?,
        Range::new(line, line),
    ))
}

fn write_redacted_copy(project: &Project, evidence: &Evidence) -> Result<PathBuf> {
    let sanitize_name = |name: &str, limit| -> String {
        name.chars().take(limit).map(|c| if c.is_ascii_alphanumeric() || c == '.' { c } else { '-' }).collect()
    };
    let directory = get_workspace_layout(&project.root).get_state_directory().join("viewed");
    // The `.log` extension keeps editors from treating an untrusted file as code.
    let name = sanitize_name(get_file_name(evidence).trim_end_matches(".log"), 60);
    let path = directory.join(format!("{name}.{}.redacted.log", sanitize_name(&evidence.sha256, 12)));
    if path.exists() {
        return Ok(path);
    }
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
    let temp_file = tempfile::NamedTempFile::new_in(&directory)?;
    let mut output = BufWriter::new(temp_file.as_file());
    for line in BufReader::new(project.get_engine()?.open_evidence(&evidence.sha256, EvidenceForm::Text)?).split(b'\n')
    {
        // An editor would count a lone carriage return as a line, and refuse a file with a NUL.
        let line: Vec<_> =
            line?.trim_ascii_end().iter().map(|&b| if matches!(b, b'\r' | 0) { b' ' } else { b }).collect();
        output.write_all(&line)?;
        output.write_all(b"\n")?;
    }
    output.flush()?;
    drop(output);
    temp_file.as_file().set_permissions(fs::Permissions::from_mode(0o400))?;
    temp_file.persist(&path).map_err(|error| error.error)?;
    Ok(path)
}
