//! Sanitizes untrusted text for Slack, and decodes text that users type.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// File extensions that are not also top-level domains.
const FILE_EXTENSIONS: &[&str] = &[
    "bak", "bat", "cfg", "cgi", "conf", "csv", "d", "dll", "exe", "gz", "html", "ini", "js", "json", "jsonl", "jsp",
    "log", "php", "pid", "service", "sock", "tar", "tmp", "toml", "txt", "xml", "yaml", "yml",
];

static LINK_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let url = r"(?<scheme>[A-Za-z][A-Za-z0-9+]*)://(?<authority>[^\s/]*)";
    let path = r"/[\w.-]+";
    let domain = r"(?<domain>[\w-]+(?:\.[\w-]+)+)";
    let broadcast = r"@(?<call>(?i-u:channel|here|everyone))\b";
    Regex::new(&[url, path, domain, broadcast].join("|")).expect("the pattern is valid")
});

static MARKUP_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"<(?<target>[^<>|]*)(?:\|(?<label>[^<>]*))?>").expect("the pattern is valid"));

/// One line that can neither mention, link nor unfurl, of at most `limit` characters.
pub fn sanitize_line(text: &str, limit: usize) -> String {
    // One character past `limit` bounds the cost for a long line, and still triggers the ellipsis.
    let start: String = text.chars().take(limit + 1).collect();
    truncate_escaped(&escape_text(&defang_text(&stair_api::escape_controls(&start))), limit)
}

/// Sanitizes `text` without truncation. Keeps line breaks, and replaces backticks that could close a code block.
pub fn sanitize_lines(text: &str) -> String {
    let lines =
        text.lines().map(|line| escape_text(&defang_text(&stair_api::escape_controls(&line.replace('\t', "    ")))));
    lines.collect::<Vec<_>>().join("\n").replace("```", "\u{2cb}\u{2cb}\u{2cb}")
}

/// Truncates `escaped` to `limit` UTF-16 units, as Slack counts them, and never inside an HTML entity.
pub fn truncate_escaped(escaped: &str, limit: usize) -> String {
    let (head, rest) = split_escaped(escaped, limit);
    if rest.is_empty() { head.into() } else { format!("{}…", split_escaped(escaped, limit.saturating_sub(1)).0) }
}

pub fn split_escaped(escaped: &str, limit: usize) -> (&str, &str) {
    let mut units = 0;
    let overflow = escaped.char_indices().find(|(_, character)| {
        units += character.len_utf16();
        units > limit
    });
    let Some((end, _)) = overflow else { return (escaped, "") };
    let open_entity = escaped[..end].rfind('&').filter(|start| !escaped[*start..end].contains(';'));
    escaped.split_at(open_entity.unwrap_or(end))
}

fn escape_text(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Bare addresses stay as they are: Slack does not link them, and an approver must read them exactly.
pub fn defang_text(text: &str) -> String {
    let defang_dots = |name: &str| name.replace('.', "[.]");
    let defanged = LINK_PATTERN.replace_all(text, |found: &Captures| {
        if let Some(scheme) = found.name("scheme") {
            let scheme = scheme.as_str().to_ascii_lowercase().replace("http", "hxxp");
            format!("{scheme}[:]//{}", defang_dots(&found["authority"]))
        } else if let Some(broadcast) = found.name("call") {
            format!("[@]{}", broadcast.as_str())
        } else if found.name("domain").is_some_and(|name| is_domain(name.as_str())) {
            defang_dots(&found[0])
        } else {
            found[0].to_owned()
        }
    });
    defanged.into_owned()
}

fn is_domain(name: &str) -> bool {
    let could_end_a_domain = |label: &str| {
        label.chars().take(2).filter(|character| character.is_alphabetic()).count() == 2
            && !FILE_EXTENSIONS.contains(&label)
    };
    name.split('.').skip(1).any(could_end_a_domain)
}

/// Removes Slack's markup and mentions from `text`.
pub fn strip_markup(text: &str) -> String {
    let plain = MARKUP_PATTERN.replace_all(text, |found: &Captures| match (&found["target"], found.name("label")) {
        (target, _) if target.starts_with(['@', '!']) => String::new(),
        (_, Some(label)) => label.as_str().to_owned(),
        (target, None) => target.to_owned(),
    });
    unescape_text(&plain)
}

pub fn unescape_text(text: &str) -> String {
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").trim().to_owned()
}

/// Reverses the defanging of a name that a user copied from a message.
pub fn refang_text(text: &str) -> String {
    text.replace("[.]", ".").replace("[:]//", "://").replace("hxxp://", "http://").replace("hxxps://", "https://")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn log_text_cannot_mention_or_link() {
        assert_eq!(sanitize_line("<!channel> <@U1> @here", 99), "&lt;!channel&gt; &lt;@U1&gt; [@]here");
        assert_eq!(sanitize_line("<HTTPS://203.0.113.9/a|ok>", 99), "&lt;hxxps[:]//203[.]0[.]113[.]9/a|ok&gt;");
        assert_eq!(sanitize_line("to me@evil.example or evil.sh/x.php", 99), "to me@evil[.]example or evil[.]sh/x.php");
        assert_eq!(sanitize_line("evil.example.php\u{202e}", 99), r"evil[.]example[.]php\u{202e}");
    }

    #[test]
    fn addresses_paths_and_file_names_stay_exact() {
        let text = "203.0.113.9, 2001:db8::1, /tmp/run.sh, auth.log and T1110.001";
        assert_eq!(sanitize_line(text, 99), text);
    }

    #[test]
    fn the_limit_holds_after_escaping() {
        assert_eq!(sanitize_line("<<<<", 10), "&lt;&lt;…");
        assert_eq!(sanitize_line("😀😀😀", 5), "😀😀…");
        assert_eq!(sanitize_line("abcde", 5), "abcde");
        assert_eq!(sanitize_line("abcdef", 5), "abcd…");
    }

    #[test]
    fn a_command_cannot_close_its_code_block() {
        assert!(!sanitize_lines("a\n```\n*b* `````").contains("```"));
    }

    #[test]
    fn defanged_text_copied_from_a_message_is_refanged() {
        let message = "<@UBOT> <http://a.example|a.example> &amp; b[.]example are hostile";
        assert_eq!(refang_text(&strip_markup(message)), "a.example & b.example are hostile");
    }
}
