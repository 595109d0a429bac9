//! Rules that refuse requests, as patterns that nginx, Apache and Stair itself read alike.
//!
//! A server matches the decoded, normalised path and the raw query, so query patterns spell out every encoding.

use std::cell::LazyCell;

use percent_encoding::percent_decode_str;
use regex::bytes::{Regex, RegexBuilder};

use crate::quoting::to_bytes;

pub const SCRIPT_EXTENSIONS: [&str; 21] = [
    "php", "php3", "php4", "php5", "php7", "php8", "phtml", "pht", "phar", "inc", "cgi", "pl", "py", "rb", "sh", "jsp",
    "jspx", "asp", "aspx", "shtml", "lua",
];

/// Every rule refuses this too, so that it can be tested with a request that no log reader takes for an attack.
pub const TEST_VALUE: &str = "~stair-check~";

#[derive(Debug, Clone)]
pub struct RequestRule {
    pub path: String,
    pub query: Option<QueryPattern>,
    pub only_with_body: bool,
    /// Matched with regard to case, or a new `Index.php` would pass for the known `index.php`.
    pub except_paths: Vec<String>,
    /// Keeps the rule to one site, in a server whose rules are not written into each.
    pub document_root: Option<String>,
}

/// Matches where `trigger` is not followed by `unless`.
#[derive(Debug, Clone)]
pub struct QueryPattern {
    trigger: String,
    unless: Option<String>,
}

impl QueryPattern {
    pub fn to_lookahead_pattern(&self) -> String {
        self.unless.as_ref().map_or_else(|| self.trigger.clone(), |unless| format!("{}(?!{unless})", self.trigger))
    }
}

fn compile_pattern(pattern: &str) -> Regex {
    RegexBuilder::new(pattern)
        .case_insensitive(true)
        .unicode(false)
        .build()
        .expect("patterns are built from escaped parts")
}

impl RequestRule {
    pub fn from_path_pattern(path: &str) -> Self {
        Self { path: path.into(), query: None, only_with_body: false, except_paths: Vec::new(), document_root: None }
    }

    fn with_query(path: &str, trigger: String, unless: Option<String>) -> Self {
        Self { query: Some(QueryPattern { trigger, unless }), ..Self::from_path_pattern(path) }
    }

    /// The first of these GET requests that it refuses.
    pub fn find_denied_request<'a>(&self, targets: &'a [String]) -> Option<&'a String> {
        let path = compile_pattern(&self.path);
        let excepted = LazyCell::new(|| {
            Vec::from_iter(self.except_paths.iter().map(|paths| compile_pattern(&format!("(?-i){paths}"))))
        });
        let query = self.query.as_ref().map(|query| {
            LazyCell::new(|| {
                (
                    compile_pattern(&query.trigger),
                    query.unless.as_ref().map(|unless| compile_pattern(&format!("^(?:{unless})"))),
                )
            })
        });
        targets.iter().filter(|_| !self.only_with_body).find(|target| {
            let (raw_path, arguments) = target.split_once('?').unwrap_or((target, ""));
            let (decoded, arguments) = (Vec::from_iter(percent_decode_str(raw_path)), arguments.as_bytes());
            path.is_match(&decoded)
                && !excepted.iter().any(|paths| paths.is_match(&decoded))
                && query.as_deref().is_none_or(|(trigger, unless)| {
                    let is_exempt =
                        |end: usize| unless.as_ref().is_some_and(|unless| unless.is_match(&arguments[end..]));
                    trigger.find_iter(arguments).any(|found| !is_exempt(found.end()))
                })
        })
    }
}

/// With nothing in it that either server's configuration would read as syntax.
fn escape_literal(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b'/' => "/+".into(),
        b'.' => r"\.".into(),
        _ if byte.is_ascii_alphanumeric() || b"_-".contains(&byte) => char::from(byte).to_string(),
        _ => format!(r"\x{byte:02x}"),
    };
    to_bytes(text).into_iter().map(escape).collect()
}

/// One of these ASCII characters, as it is or percent-encoded.
fn build_character_pattern(characters: &str) -> String {
    let plain: String = characters.bytes().map(|byte| format!(r"\x{byte:02x}")).collect();
    let encoded: String = characters.bytes().map(|byte| format!("|%{byte:02x}")).collect();
    format!("(?:[{plain}]{encoded})")
}

/// This word, with any of its letters percent-encoded, in either case.
fn build_word_pattern(word: &str) -> String {
    let escape = |byte: u8| match byte {
        _ if byte.is_ascii_alphabetic() => {
            let (lower, code) = (char::from(byte.to_ascii_lowercase()), byte.to_ascii_uppercase());
            format!("(?:{lower}|%[{}{}]{:x})", code >> 4, (code >> 4) + 2, code & 15)
        }
        // PHP reads all of these in a parameter's name as an underscore.
        b'_' | b'.' | b' ' => r"(?:[_.+\x5b]|%5f|%2e|%20|%5b)".into(),
        _ => format!(r"(?:\x{byte:02x}|%{byte:02x})"),
    };
    to_bytes(word).into_iter().map(escape).collect()
}

/// Every path that reaches the same script: with path information after it, as its directory's index, with or without
/// its extension, or through a front controller.
pub fn build_endpoint_pattern(path: &str) -> String {
    const INDEX: &str = r"index\.[a-z0-9]+(?:/|$)";
    let (directory, name) = path.rsplit_once('/').unwrap_or_default();
    let directory = escape_literal(directory);
    match name.rsplit_once('.') {
        _ if name.is_empty() => format!("^{directory}(?:/*$|/+{INDEX})"),
        Some(("index", _)) => format!("^{directory}(?:/*$|/+{INDEX})"),
        Some((stem, _)) if !stem.is_empty() => {
            format!("^{directory}/+(?:{}(?:/|$)|{}/*$)", escape_literal(name), escape_literal(stem))
        }
        _ => format!(r"^(?:/+index\.php)?{directory}/+{}(?:/*$|\.php(?:/|$)|/+{INDEX})", escape_literal(name)),
    }
}

/// The path and all below it.
pub fn build_subtree_pattern(path: &str) -> String {
    match path.trim_end_matches('/') {
        "" => "^/".into(),
        directory => format!("(?:^{}(?:/|$)|{})", escape_literal(directory), build_endpoint_pattern(path)),
    }
}

pub fn build_directory_pattern(prefix: &str) -> String {
    format!("^{}/", escape_literal(prefix))
}

pub fn build_script_rule(prefix: &str, except: &[String], document_root: Option<&String>) -> RequestRule {
    // nginx reads no word longer than 4 kB.
    const PATHS_PER_PATTERN: usize = 20;
    let either = |paths: &[String]| {
        format!("^(?:{})(?:/|$)", paths.iter().map(|path| escape_literal(path)).collect::<Vec<_>>().join("|"))
    };
    RequestRule {
        except_paths: except.chunks(PATHS_PER_PATTERN).map(either).collect(),
        document_root: document_root.map(|root| format!("^{}/*$", escape_literal(root))),
        ..RequestRule::from_path_pattern(&format!(
            r"(?s){}.*\.(?:php[0-9s]*|{})(?:[./\s]|$)",
            build_directory_pattern(prefix),
            SCRIPT_EXTENSIONS.join("|")
        ))
    }
}

/// Lets a parameter through only with values of one shape, wherever and however often it appears.
pub fn build_parameter_rules(path: &str, name: &str, shape: &str) -> Vec<RequestRule> {
    const DIGIT: &str = "[0-9]|%3[0-9]";
    const LETTER: &str = "[a-z]|%[46][1-9a-f]|%[57][0-9a]";
    const NON_ASCII: &str = r"%[89a-f][0-9a-f]|[\x80-\xff]";
    let (dot, dash, slash) = (build_character_pattern("."), build_character_pattern("-"), build_character_pattern("/"));
    let word = format!("{DIGIT}|{LETTER}|{}", build_character_pattern("_.-@:"));
    let text = format!("(?:{word}|{slash}|{NON_ASCII}|{})*", build_character_pattern(" ,+"));
    let values = match shape {
        "number" => format!("(?:{DIGIT})*"),
        "word" => format!("(?:{word})*"),
        "path" => format!("(?:{word}|{slash})*"),
        _ => format!("{text}(?:{}{text})?", build_character_pattern("'")),
    };
    let (open, close) = (build_character_pattern("["), build_character_pattern("]"));
    let name = format!(r"(?:^|[&;])(?:\+|%20)*{}", build_word_pattern(name.trim_end_matches("[]")));
    let assigned = format!("{name}(?:{open}{close})?=");
    let mut rules = vec![
        RequestRule::with_query(path, assigned.clone(), Some(format!("{values}(?:&|$)"))),
        // PHP takes `id[x]` and `id%00x` for `id` too.
        RequestRule::with_query(path, format!("{name}(?:{open}|%00)"), Some(format!("{close}="))),
    ];
    if shape != "number" {
        // Options, absolute paths, parent directories and URLs, and the comment that would make one apostrophe enough for SQL.
        let comment = if shape == "text" { format!("|{dash}{dash}") } else { String::new() };
        let inside = format!("{dot}{dot}|{slash}{slash}|{}{slash}{comment}", build_character_pattern(":"));
        rules.push(RequestRule::with_query(path, format!("{assigned}(?:{dash}|{slash}|[^&]*(?:{inside}))"), None));
    }
    rules
}

/// Patterns for the query. They stop the common forms only: `shaped_parameter` is the stronger rule.
pub fn build_signature_rules(path: &str, attack: &str) -> Vec<RequestRule> {
    let words = |words: &[&str]| {
        format!("(?:{})", words.iter().map(|word| build_word_pattern(word)).collect::<Vec<_>>().join("|"))
    };
    let (quote, open, dash, dot) = (
        build_character_pattern("'\""),
        build_character_pattern("("),
        build_character_pattern("-"),
        build_character_pattern("."),
    );
    let gap = format!("(?:%0[9a-d]|%a0|{})", build_character_pattern(" +()"));
    let slash = build_character_pattern("/\\");
    let patterns = match attack {
        "sql_injection" => vec![
            format!("{}{gap}[^&]*{}", build_word_pattern("union"), build_word_pattern("select")),
            format!(
                "(?:{quote}|[0-9]{gap}){gap}*{}(?:{gap}|{quote})[^&]*(?:{}|{})",
                words(&["or", "and"]),
                build_character_pattern("=<>("),
                build_word_pattern("like")
            ),
            format!(
                "{quote}[^&]*(?:{dash}{dash}|{})|{}{}",
                build_character_pattern("#;|=()"),
                build_character_pattern("/"),
                build_character_pattern("*")
            ),
            format!(
                "{}{gap}*{open}|{open}{gap}*{}",
                words(&["sleep", "benchmark", "extractvalue", "updatexml", "load_file"]),
                build_word_pattern("select")
            ),
            words(&["information_schema", "sqlite_master", "pg_catalog"]),
        ],
        "command_injection" => vec![format!(
            "=[^&]*(?:{}|%0a|%26|{}{})",
            build_character_pattern(";|`"),
            build_character_pattern("$"),
            build_character_pattern("({")
        )],
        "shell_command" => vec![format!(
            "(?:=|{})(?:{slash}[^&]*{slash})?{}(?:{gap}|&|$|{})",
            build_character_pattern(";|`"),
            words(&[
                "id", "whoami", "uname", "cat", "ls", "wget", "curl", "nc", "bash", "sh", "chmod", "echo", "crontab"
            ]),
            build_character_pattern(";|$"),
        )],
        "path_traversal" => vec![
            format!("(?:{dot}|%252e|%c0%ae){{2}}(?:{slash}|%25|%c0)|%00"),
            format!(
                "={slash}+{}{slash}|={}{}",
                words(&["etc", "proc", "var", "root", "home"]),
                words(&["php", "file"]),
                build_character_pattern(":")
            ),
        ],
        "code_injection" => vec![
            format!(
                "{}{}|{}{}",
                build_character_pattern("<"),
                build_character_pattern("?"),
                build_character_pattern("${"),
                build_character_pattern("{")
            ),
            format!(
                "{}{gap}*{open}",
                words(&["eval", "assert", "system", "exec", "passthru", "popen", "base64_decode", "phpinfo"])
            ),
            format!("={}{}", words(&["php", "data", "expect", "phar"]), build_character_pattern(":")),
        ],
        _ => vec![format!(
            "{}(?:[a-z/!]|%2f|%[4-7][0-9a-f])|{}{}",
            build_character_pattern("<"),
            build_word_pattern("javascript"),
            build_character_pattern(":")
        )],
    };
    patterns
        .into_iter()
        .chain([escape_literal(TEST_VALUE)])
        .map(|pattern| RequestRule::with_query(path, pattern, None))
        .collect()
}

pub fn build_shape_rules(path: &str, parameters: &[(String, String)]) -> Vec<RequestRule> {
    parameters
        .iter()
        .flat_map(|(name, shape)| build_parameter_rules(&build_endpoint_pattern(path), name, shape))
        .collect()
}

pub fn build_attack_rules(path: &str, attacks: &[String]) -> Vec<RequestRule> {
    attacks.iter().flat_map(|name| build_signature_rules(&build_subtree_pattern(path), name)).collect()
}

pub fn build_denial_rule(path: &str) -> RequestRule {
    RequestRule::from_path_pattern(&if path.ends_with('/') && path != "/" {
        build_subtree_pattern(path)
    } else {
        build_endpoint_pattern(path)
    })
}
