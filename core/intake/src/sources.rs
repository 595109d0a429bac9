//! Opens the paths of a command line as sources.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use stair_api::{ErrorKind, EvidenceSource, Result};
use walkdir::WalkDir;

/// Each file, `-` for standard input, and the files under each directory by name, except hidden and empty ones.
pub fn open_sources(paths: &[PathBuf]) -> Result<Vec<EvidenceSource>> {
    let mut sources = Vec::new();
    for path in paths {
        let unreadable =
            |error: io::Error| ErrorKind::Invalid.error(format!("cannot read {}: {error}", path.display()));
        if path.as_os_str() == "-" {
            sources.push(EvidenceSource { name: "standard input".into(), reader: Box::new(io::stdin()) });
        } else if path.is_dir() {
            let found = list_directory_sources(path);
            if found.is_empty() {
                return Err(ErrorKind::Invalid.error(format!("the directory {} contains no files", path.display())));
            }
            sources.extend(found);
        } else {
            let file = File::open(path).map_err(unreadable)?;
            sources.push(EvidenceSource { name: path.display().to_string(), reader: Box::new(file) });
        }
    }
    Ok(sources)
}

fn list_directory_sources(directory: &Path) -> Vec<EvidenceSource> {
    let walk = WalkDir::new(directory).min_depth(1).sort_by_file_name().into_iter();
    let mut sources = Vec::new();
    for entry in walk.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
        // An unreadable subdirectory fails at its first read, and is reported like an unreadable file.
        let (path, is_unreadable) = match entry {
            // So does a symbolic link to a directory, which is not followed.
            Ok(entry) if entry.path_is_symlink() && entry.path().is_dir() => (entry.into_path(), true),
            Ok(entry) => (entry.into_path(), false),
            Err(error) => (error.path().unwrap_or(directory).to_owned(), true),
        };
        if is_unreadable || path.metadata().ok().is_none_or(|metadata| metadata.is_file() && metadata.len() > 0) {
            sources.push(EvidenceSource {
                name: path.display().to_string(),
                reader: Box::new(LazyFile { path, file: None }),
            });
        }
    }
    sources
}

/// Opens its file at the first read, since a directory can contain more files than the descriptor limit.
struct LazyFile {
    path: PathBuf,
    file: Option<File>,
}

impl Read for LazyFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.file {
            Some(file) => file.read(buffer),
            None => self.file.insert(File::open(&self.path)?).read(buffer),
        }
    }
}
