use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};

use crate::session::Session;
use crate::terminal::{self, start_line};

/// Writes `path` atomically with mode 0600, and prints the path as the command's result.
pub fn write_atomically(session: &Session, path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let error_context = || format!("cannot write {}", path.display());
    // A rename would replace a pipe or a device such as /dev/null instead of writing to it.
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        write(&mut File::create(path).with_context(error_context)?).with_context(error_context)?;
    } else {
        let target = if path.is_symlink() { path.canonicalize().with_context(error_context)? } else { path.into() };
        let directory = std::path::absolute(&target)?.with_file_name("");
        anyhow::ensure!(directory.is_dir(), "{}: there is no directory {}", error_context(), directory.display());
        let mut temp_file = tempfile::NamedTempFile::new_in(directory).with_context(error_context)?;
        write(temp_file.as_file_mut()).with_context(error_context)?;
        temp_file.as_file().sync_all().with_context(error_context)?;
        temp_file.persist(target).with_context(error_context)?;
    }
    session.print_result(&serde_json::json!({ "file": path }), || {
        start_line().with_text("Wrote ").with_code(path.display()).eprint()
    })
}

/// Writes `text` to `path`, or to stdout if that is `None`. With `--json`, stdout gets `{format: text}`.
pub fn write_output(session: &Session, path: Option<&Path>, format: &str, text: &str) -> Result<()> {
    match path {
        Some(path) => write_atomically(session, path, |file| Ok(std::io::Write::write_all(file, text.as_bytes())?)),
        None if session.json => terminal::print_json(&serde_json::json!({ format: text })),
        None => terminal::print_document(text.as_bytes()),
    }
}
