//! Detects attacks in the parts of a request, after decoding and deobfuscation.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use percent_encoding::percent_decode;
use regex::bytes::{Captures, Regex, RegexBuilder, RegexSet, RegexSetBuilder};

use crate::Shape;
use crate::WebAttack::{self, *};

const MAX_ENCODING_LAYERS: usize = 3;
const MIN_ENCODED_BYTES: usize = 8;

/// Programs whose names are also common words, so they match only with arguments.
const AMBIGUOUS_PROGRAMS: &str = "id|ls|cat|echo|sleep|ping|find|head|tail|touch|ps|env|rm|cp|mv|sh|nc|ip|ss|dir|type|net|who|w|kill|tar|php|\
                        perl|python[0-9.]*|ruby|grep|awk|sed|tee|dd|su|sudo|df|which|more|less|cd|export|printf|pwd|hostname|curl|bash";
const UNAMBIGUOUS_PROGRAMS: &str = "whoami|uname|ifconfig|ipconfig|netstat|nslookup|wget|chmod|chown|crontab|mkfifo|nohup|setsid|ncat|netcat|\
                            socat|busybox|base64|printenv|useradd|mkdir|systeminfo|powershell|certutil|mysqldump|getent";
/// The names that web shells give to their parameter, under which even a bare `id` is a command.
const COMMAND_NAMES: [&str; 10] = ["cmd", "c", "command", "exec", "execute", "run", "shell", "x", "0", "1"];
const SEARCH_NAMES: [&str; 8] = ["q", "s", "query", "search", "term", "keyword", "keywords", "tag"];

/// Patterns over deobfuscated text. The first match determines the attack.
fn build_patterns() -> Vec<(WebAttack, String)> {
    let any = format!(r"(/[a-z/]*bin/)?({AMBIGUOUS_PROGRAMS}|{UNAMBIGUOUS_PROGRAMS})");
    let arguments = r"( [^;|&]*)? ([-+/~$<>]|\.+/|\d+\.\d+\.\d|[a-z]+://|[\w-]+\.[a-z]{2,4}($|[ ;|&]))";
    let ending = r" ?($|[;|&#`)<>])";
    let operand = r#"[ (]*(not |!)?('[^']*'|"[^"]*"|[\w.@-]+(\(.*\))?)\)* ?"#;
    let comparison = r#"(=|<|>|!=|(r?like|regexp|between) ?['"\d(]|in ?\(|is (not )?null)"#;
    let breakout = r#"(['"]|^-?\d+)\)* ?"#;
    let operator = r"(or|and|xor|having|where|\|\||&&)";
    vec![
        (CodeInjection, r"<\?(php|=)|\$\{(jndi|lower|upper|env|::-|\$\{)|[%$]\{.*(#|@java|getruntime)|\{\{.*(\d ?\* ?.?\d|__|config).*\}\}".into()),
        (CodeInjection, r"\b(system|passthru|shell_exec|popen|proc_open|phpinfo|base64_decode|file_put_contents|assert|__import__)\(".into()),
        (CodeInjection, r"^(php://input|data:(//)?text/plain|expect://|phar://|(https?|ftp)://.*\?$)|allow_url_include|auto_prepend_file".into()),
        (SqlInjection, r"(^|[^a-z])union[ (]*(all|distinct)?[ (]*select\b(.*(,|\bfrom\b|\(|@@|--|#)| ?(null|\d|'))".into()),
        (SqlInjection, format!("{breakout}{operator}{operand}{comparison}")),
        (SqlInjection, format!(r#"['"]\)* ?{operator}[ (]*(\d+|true|false|'[^']*'?)\)* ?(--|#|;|$)|^\d+ {operator} (true|false)\b"#)),
        (SqlInjection, format!(r#"^[^'"]*'\)* ?;? ?(--( .*|-)?|#|/\*)$|{breakout}(order|group) by \d"#)),
        (SqlInjection, r"\b(sleep|pg_sleep|benchmark|randomblob) ?\( ?\d|\b(extractvalue|updatexml|load_file|group_concat) ?\(".into()),
        (SqlInjection, r"waitfor delay '|information_schema\.|from sqlite_(master|schema)|@@version|into (out|dump)file|xp_cmdshell".into()),
        (SqlInjection, r"; ?(drop (table|database)|insert into|update \w+ set|delete from|attach database|declare @)|\( ?select\b.*(\bfrom\b|\(|\d\))".into()),
        (CrossSiteScripting, r#"</?(script|iframe|svg|object|embed)\b|<\w+[ /][^>]*\bon\w+ ?=|['"] ?on(error|load|focus|mouseover|click) ?=|^ ?javascript:"#.into()),
        (ShellCommand, format!(r"^ ?{any}({arguments}| ?[;|>]| ?&&)|^ ?(/[a-z/]*bin/\w+|echo .*[>|]|chmod \d|({UNAMBIGUOUS_PROGRAMS}) ?$)")),
        (CommandInjection, format!(r"([;`\n]|\|\||&&|\$\(|[\d. ]\||^\|) ?({any}{ending}|echo |/(tmp|var|dev|\?+|[a-z/]*bin)/|\./\w)")),
        (CommandInjection, format!(r"([;|`\n&]|\$\() ?({any}{arguments}|({UNAMBIGUOUS_PROGRAMS}|(sleep|kill) \d+)\b)|& ?id ?$")),
        (CommandInjection, r"\(\) ?\{.*; ?\} ?;|/dev/(tcp|udp)/|> ?/(tmp|var|dev/shm)/".into()),
        (PathTraversal, r"(^|[/=])\.\.+;?/|^(file://)?/+(etc|proc|root)/|^php://filter|^[a-z]:/(windows|boot\.ini)".into()),
    ]
}

struct Detectors {
    attacks: Vec<WebAttack>,
    patterns: RegexSet,
    command: Regex,
    escape: Regex,
    comment: Regex,
    filler: Regex,
}

static DETECTORS: LazyLock<Detectors> = LazyLock::new(|| {
    let (attacks, patterns): (Vec<_>, Vec<_>) = build_patterns().into_iter().unzip();
    let regex =
        |pattern: &str| RegexBuilder::new(pattern).unicode(false).build().expect("the built-in pattern is valid");
    Detectors {
        attacks,
        patterns: RegexSetBuilder::new(patterns).unicode(false).build().expect("the built-in patterns are valid"),
        command: regex(&format!("^({AMBIGUOUS_PROGRAMS}|{UNAMBIGUOUS_PROGRAMS})( |$)")),
        escape: regex(r"(?i)(?:%u00|\\u00|\\x|&#x0*)([0-9a-f]{2});?|&#0*(\d{2,3});?|\xc0([\xae\xaf])"),
        comment: regex(r"(?s)/\*!\d*|/\*.*?\*/"),
        filler: regex(r"(/\*!\d*|\*/|\$\{ifs[^}]{0,32}\}|\$ifs(\$\d)?|[ \t\r\x0b\x0c\xa0\x00])+"),
    }
});

/// Decoded as often as it was encoded, in lower case, with one space for each run of blanks and SQL comments.
fn deobfuscate_text(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..MAX_ENCODING_LAYERS {
        if !bytes.iter().any(|byte| matches!(byte, b'%' | b'\\' | b'&')) {
            break;
        }
        let decoded: Vec<u8> = percent_decode(&bytes).collect();
        bytes = DETECTORS.escape.replace_all(&decoded, decode_escape).into_owned();
    }
    bytes.make_ascii_lowercase();
    // Past the last `*/`, each `/*` would be scanned to the end of `bytes`, which takes quadratic time.
    if let Some(index) = memchr::memrchr_iter(b'/', &bytes).find(|index| bytes[..*index].ends_with(b"*")) {
        let (commented, rest) = bytes.split_at(index + 1);
        bytes = [&*DETECTORS.comment.replace_all(commented, b" "), rest].concat();
    }
    DETECTORS.filler.replace_all(&bytes, b" ").into_owned()
}

fn decode_escape(found: &Captures) -> [u8; 1] {
    let number = |group, radix| u8::from_str_radix(str::from_utf8(found.get(group)?.as_bytes()).ok()?, radix).ok();
    let overlong = || Some(found.get(3)?.as_bytes()[0] & 0x3f);
    [number(1, 16).or_else(|| number(2, 10)).or_else(overlong).unwrap_or(b'?')]
}

fn detect_attack(text: &str) -> Option<WebAttack> {
    let first = |bytes: &[u8]| {
        let patterns = &DETECTORS.patterns;
        patterns.is_match(bytes).then(|| patterns.matches(bytes).iter().next()).flatten()
    };
    let plain = deobfuscate_text(text);
    let match_variant = |transform: fn(u8) -> Option<u8>| {
        let bytes: Vec<u8> = plain.iter().copied().filter_map(transform).collect();
        if bytes == plain { None } else { first(&bytes) }
    };
    let found = first(&plain)
        // SQL treats a newline as a space, Windows a backslash as a slash, and a shell drops quotes inside a word.
        .or_else(|| match_variant(|byte| Some(if byte == b'\n' { b' ' } else { byte })))
        .or_else(|| match_variant(|byte| Some(if byte == b'\\' { b'/' } else { byte })))
        .or_else(|| {
            match_variant(|byte| (!b"'\"\\[]".contains(&byte)).then_some(if byte == b',' { b' ' } else { byte }))
        });
    found.map(|index| DETECTORS.attacks[index])
}

/// The text that a value holds in hexadecimal or Base64.
fn decode_hex_or_base64(value: &str) -> Option<String> {
    let printable = |bytes: Vec<u8>| {
        String::from_utf8(bytes).ok().filter(|text| text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')))
    };
    let base64 = || STANDARD_NO_PAD.decode(value.trim_end_matches('=').replace([' ', '-'], "+").replace('_', "/")).ok();
    hex::decode(value).ok().and_then(printable).or_else(|| base64().and_then(printable))
}

pub fn detect_in_value(name: &str, value: &str, shape: Shape) -> Option<WebAttack> {
    if shape == Shape::Number {
        return None;
    }
    let is_command_parameter = COMMAND_NAMES.contains(&name) || name.ends_with("cmd");
    let scan_value = |value: &str| {
        let is_command = || is_command_parameter && value.len() > 1 && DETECTORS.command.is_match(value.as_bytes());
        // A command in a search parameter is a query, not an attack.
        let found = detect_attack(value).filter(|attack| *attack != ShellCommand || !SEARCH_NAMES.contains(&name));
        found.or_else(|| is_command().then_some(ShellCommand))
    };
    let could_attack = shape > Shape::Path || is_command_parameter || value == "whoami";
    let direct = could_attack.then(|| scan_value(value)).flatten();
    direct.or_else(|| {
        scan_value(&(value.len() >= MIN_ENCODED_BYTES || is_command_parameter).then(|| decode_hex_or_base64(value))??)
    })
}

pub fn detect_in_path(path: &str) -> Option<WebAttack> {
    let is_safe_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"/._-~,+@:=".contains(&byte);
    if path.bytes().all(is_safe_byte) && !path.contains("..") {
        return None;
    }
    detect_attack(path.trim_start_matches('/')).filter(|attack| *attack != ShellCommand)
}

/// A referrer repeats the previous URL, so only payloads that target header handling count.
pub fn detect_in_header(header: &str) -> Option<WebAttack> {
    let has_marker = memchr::memchr3(b'{', b'<', b'\'', header.as_bytes()).is_some();
    (has_marker && !header.starts_with("http")).then(|| detect_attack(header)).flatten()
}
