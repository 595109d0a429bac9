//! Properties of a surveyed file.

use stair_types::facts::survey::File;

/// In a directory to which programs add files of their own.
pub fn is_drop_in(path: &str) -> bool {
    let directory = path.rsplit('/').nth(1).unwrap_or_default();
    directory.ends_with(".d") || directory.starts_with("cron.") || path.contains("/systemd/")
}

pub fn get_file_text(file: &File) -> &str {
    file.text.as_deref().unwrap_or_default()
}

pub fn is_world_writable(file: &File) -> bool {
    file.mode & 0o002 != 0
}

pub fn is_program(file: &File) -> bool {
    file.mode & 0o111 != 0 || get_file_text(file).starts_with("#!")
}

/// As opposed to being sent as it is.
pub fn runs_when_requested(file: &File) -> bool {
    let extension = file.path.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase()).unwrap_or_default();
    ["php", "phtml", "phar", "jsp", "cgi"].iter().any(|kind| extension.starts_with(kind))
}

pub fn is_web_script(file: &File) -> bool {
    runs_when_requested(file) || get_file_text(file).contains("<?php") || get_file_text(file).contains("<?=")
}

pub fn is_executable(file: &File) -> bool {
    is_program(file) || is_web_script(file)
}
