//! Files that only their owner may read.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use tempfile::NamedTempFile;

pub fn create_directory(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)
}

/// Readers see the old content or the new, never a part. The directory is kept out of version control.
pub fn write_atomically(directory: &Path, name: &str, content: &[u8]) -> io::Result<()> {
    create_directory(directory)?;
    std::fs::write(directory.join(".gitignore"), "*\n")?;
    let mut file = NamedTempFile::new_in(directory)?;
    file.write_all(content)?;
    file.persist(directory.join(name))?;
    Ok(())
}
