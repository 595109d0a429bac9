//! The part of a process node's id that comes from its command line.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Stored statements and steps refer to nodes by id, so this pattern must never change, although the redactor does.
pub fn derive_process_key(command: &str) -> Cow<'_, str> {
    static OMITTED: LazyLock<Regex> = LazyLock::new(|| {
        let prefixes = [
            r"(?i-u:pass(?:word|wd)?|pwd|secret|token|api[_-]?key|access[_-]?key)[A-Za-z_]*=",
            r"(?i-u:--(?:password|token|secret|api-key)[ \t]+|bearer[ \t]+|authorization: basic[ \t]+)",
            r"(?:mysql|mariadb)[a-z]* (?:[^|;]* )?-p",
            r"(?:sshpass -p|redis-cli (?:[^|;]* )?-a|useradd (?:[^|;]* )?-p) ?",
            r"curl (?:[^|;]* )?(?:-u|--user) ?[^: ]+:",
        ];
        let piped = r"(echo )[^|;]+( \| ?(?:sudo )?(?:[a-z/]*/)?(?:chpasswd|passwd|sudo -S))";
        let kept = r"(?<kept>NOPASSWD:|; PWD=|pam_[a-z]+\([a-z]+:)";
        let prefixes = prefixes.join("|");
        let pattern = format!(r#"({prefixes})(?:'[^']*'|"[^"]*"|[^ &;|'"]+)|(://[^/:@ ]*:)[^/@ ]+(@)|{piped}|{kept}"#);
        Regex::new(&pattern).expect("the pattern is valid")
    });
    OMITTED.replace_all(command, |captures: &Captures| {
        let mut replacement = String::new();
        captures.expand(if captures.name("kept").is_some() { "$0" } else { "$1$2$4***$3$5" }, &mut replacement);
        replacement
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_those_that_stored_incidents_hold() {
        assert_eq!(derive_process_key("echo ops:S3cret | chpasswd"), "echo *** | chpasswd");
        assert_eq!(derive_process_key("docker login -p S3cret"), "docker login -p S3cret");
    }
}
