//! Setuid programs, and which of them grant root.

use stair_types::facts::survey::File;

use crate::data::parameters;

parameters!("setuid", {
    general_tools: Vec<String>,
    expected_programs: Vec<String>,
});

const SETUID: u32 = 0o4000;

/// With or without a version or flavour, as in `python3.11`, `perl5.36.0` and `vim.basic`.
fn is_listed(programs: &[String], path: &str) -> bool {
    let name = path.rsplit('/').next().and_then(|name| name.split('.').next()).unwrap_or_default();
    let unversioned = name.trim_end_matches(|character: char| character.is_ascii_digit());
    programs.iter().any(|program| program == name || program == unversioned)
}

pub fn is_setuid_root(file: &File) -> bool {
    file.mode & SETUID != 0 && file.owner == "root"
}

pub fn grants_root(file: &File) -> bool {
    is_setuid_root(file) && is_listed(&PARAMETERS.general_tools, file.copy_of.as_deref().unwrap_or(&file.path))
}

/// Whether distributions install the program at `path` setuid.
pub fn is_expected_setuid(path: &str) -> bool {
    is_listed(&PARAMETERS.expected_programs, path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_matches_under_its_versioned_name() {
        for path in
            ["/usr/bin/perl5.36.0", "/usr/bin/php8.2", "/usr/bin/python3.11", "/usr/bin/vim.basic", "/bin/base64"]
        {
            assert!(is_listed(&PARAMETERS.general_tools, path), "{path}");
        }
        for path in ["/usr/bin/sudo", "/usr/bin/fusermount3", "/usr/sbin/exim4", "/usr/sbin/mount.nfs"] {
            assert!(is_expected_setuid(path) && !is_listed(&PARAMETERS.general_tools, path), "{path}");
        }
    }
}
