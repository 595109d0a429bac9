//! What dpkg, rpm or apk say that files should hold.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use md5::{Digest, Md5};

use crate::providers::linux::transport::ScriptOutput;

#[derive(Debug, Clone, Default)]
pub struct PackageRecord {
    /// In hexadecimal. A diverted file has more than one.
    pub digests: Vec<String>,
    /// In seconds since the epoch, or 0 if it is not known.
    pub installed: i64,
}

impl PackageRecord {
    /// The program that computes its kind of digest.
    pub fn get_hash_program(&self) -> &'static str {
        match self.digests[0].len() {
            32 => "md5sum",
            40 => "sha1sum",
            _ => "sha256sum",
        }
    }

    /// The lines that were added in one run at the start or the end, or alone in the middle, if that is all that
    /// differs from the package.
    pub fn find_added_lines(&self, content: &[u8]) -> Option<std::ops::Range<usize>> {
        let lines: Vec<&[u8]> = content.split_inclusive(|byte| *byte == b'\n').collect();
        let count = lines.len();
        if self.get_hash_program() != "md5sum" || content.len() > 16 * 1024 {
            return None;
        }
        let runs = (1..=count).flat_map(|length| [count - length..count, 0..length]);
        runs.chain((1..count).map(|line| line..line + 1)).find(|run| {
            let rest = [lines[..run.start].concat(), lines[run.end..].concat()].concat();
            self.digests.contains(&hex::encode(Md5::digest(rest)))
        })
    }
}

pub fn parse_packages(output: &ScriptOutput) -> HashMap<String, PackageRecord> {
    let mut packages = HashMap::<String, PackageRecord>::new();
    for line in output.get_text("packages").lines() {
        let [digest, installed, path] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { continue };
        let apk = digest.strip_prefix("Q1").and_then(|encoded| STANDARD.decode(encoded).ok());
        let package = packages.entry(path.into()).or_default();
        package.digests.push(apk.map_or_else(|| digest.into(), hex::encode));
        package.installed = package.installed.max(installed.parse().unwrap_or(0));
    }
    packages
}
