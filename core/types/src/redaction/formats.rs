//! Secrets that have a recognisable format of their own, or a fixed position in a URL, a pipeline or SQL.

use std::sync::LazyLock;

use regex::Regex;

use super::{Span, compile_pattern};

pub const PRIVATE_KEY_HEADER: &str = r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----";

/// Each alternative has one capture group, which is the secret.
static FORMATS: LazyLock<Regex> = LazyLock::new(|| {
    let token_prefixes = "[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|gl(?:pat|rt|dt|ptt)-|glsa_|xox[a-z]-|xapp-\
                          |sk-(?:ant|proj|svcacct|admin|or)-|dckr_pat_|do[opr]_v1_|shp(?:at|ss|ca)_|pypi-AgE|tskey-\
                          |GOCSPX-|AIza|AGE-SECRET-KEY-|ATATT|hv[sbr]\\.|ya29\\.";
    let alternatives: &[&str] = &[
        &format!(r"{PRIVATE_KEY_HEADER}(?:\s|\\+[nr])*((?:(?:\s|\\+[nr])*(?:-?[A-Za-z0-9+/=:,…]|\\/)+)+)"),
        r"(\$(?:1|2[abxy]|5|6|7|y|gy|P|H|S|apr1|sha1|scrypt|argon2[a-z]*|pbkdf2[a-z0-9-]*)\$[A-Za-z0-9./$=,+]{8,})",
        r"(\\\$(?:1|2[abxy]|5|6|y|apr1)\\\$[A-Za-z0-9./$=\\]{8,}[A-Za-z0-9./])",
        r"(\$krb5(?:tgs|asrep)\$[^\s'\x22]{16,}|\{S?SHA[0-9]*\}[A-Za-z0-9+/=]{16,})",
        // A pwdump line: the account's RID, and its LM and NT hashes.
        r":[0-9]{3,10}:([0-9a-fA-F]{32}:[0-9a-fA-F]{32})",
        r"(eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*)",
        &format!(r"(?-u:\b)((?:{token_prefixes})[A-Za-z0-9_-]{{16,}})"),
        // These prefixes also start ordinary names, such as `npm_config_cache` and `sk-ssh-ed25519@openssh.com`.
        r"(?-u:\b)((?:sk-|hf_|npm_|gsk_|stair_)[A-Za-z0-9]{24}[A-Za-z0-9_-]*)",
        r"(?-u:\b)(SG\.[A-Za-z0-9_-]{16,}\.[A-Za-z0-9_-]{16,})",
        r"hooks\.slack\.com/[a-z]+/([A-Za-z0-9/]{16,})",
        r"discord(?:app)?\.com/api/webhooks/[0-9]+/([A-Za-z0-9_-]{16,})",
        r"api\.telegram\.org/bot[0-9]+:([A-Za-z0-9_-]{16,})",
        r"(?i-u:\bbearer)(?: +|%20)([A-Za-z._~+/-]*[0-9][A-Za-z0-9._~+/=-]*|[A-Za-z._~+/=-]{20,})",
        r#":(?://|\\/\\/)[^/:\s'"?]*:([^/\s'"]+)@"#,
        r#"(?i-u:\bidentified (?:with \w+ )?by (?:password )?)(?:\\?"([^"\\\n]+)|'\\''([^'\n]+)|'([^'\n]+)|([^\s;'"]*[0-9][^\s;'"]*))"#,
        r#"(?i-u:ConvertTo-SecureString (?:-\w+ )*)\\?['"]([^'"\\\n]+)"#,
    ];
    compile_pattern(&alternatives.join("|"))
});

/// Apart from [`FORMATS`], since its long partial matches would make the search for those quadratic.
static PIPED: LazyLock<Regex> = LazyLock::new(|| {
    let producer = r#"(?-u:\b)(?:echo|printf) +(?:-[en]+ +)?\\?['"]?"#;
    let pipe = r#"\\?['"]? *\| *(?:sudo +)?(?:[a-z/]*/)?"#;
    let consumers = r"(?:(?:ch|smb)?passwd|sudo -k?S|su|cryptsetup|(?:docker|podman) login)(?-u:\b)";
    let with_account = format!(r"[A-Za-z0-9_.-]+:([^|\n]+?){pipe}chpasswd");
    compile_pattern(&format!(r"{producer}(?:{with_account}|([^|;\n]+?){pipe}{consumers})"))
});

pub fn find_secrets(text: &str, spans: &mut Vec<Span>) {
    for pattern in [&FORMATS, &PIPED].into_iter().filter(|pattern| pattern.is_match(text)) {
        for captures in pattern.captures_iter(text) {
            let secret = captures.iter().skip(1).flatten().next();
            spans.extend(secret.filter(|secret| !is_code(secret.as_str())).map(|secret| secret.range()));
        }
    }
}

/// A variable or a command substitution, which is evidence and not itself a secret.
fn is_code(value: &str) -> bool {
    super::values::is_variable(value) || value.starts_with("$(")
}
