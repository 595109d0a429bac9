//! Which names of variables, options, headers and fields announce a secret.

use std::sync::LazyLock;

use regex::Regex;

use super::compile_pattern;

/// Every name that [`classify_name`] accepts contains a match.
pub static NAME_FRAGMENT: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern("(?i-u)pass|pw|secret|token|key|cred|auth|cookie|sess|sig|code"));

const SECRET_SUFFIXES: &str = "password passwd passphrase passcode pass pwd secret token apikey accesskey secretkey \
    privatekey authkey masterauth credential credentials bindpw rootpw";
const SESSION_SUFFIXES: &str = "sessionid sessid";
/// Words that end like a secret's name.
const FALSE_MATCHES: &str = "nopasswd chpasswd htpasswd gpasswd smbpasswd bypass compass askpass oldpwd proxypass";
const KEY_QUALIFIERS: &str = "api access secret private account auth app application client license master \
    encryption signing subscription shared preshared service admin";
/// The words before `pass` in a web server's directives.
const UPSTREAM_KINDS: &str = "proxy fastcgi uwsgi scgi grpc memcached";
/// A word that, after a secret's name, makes it the name of a fact about the secret.
const METADATA_WORDS: &str = "file path dir directory env variable id ids name names type kind url uri endpoint arn \
    count length len size age days lifetime ttl timeout expiry expires expiration expired time date last used set \
    changed change rotated reset required enabled authentication auth policy method mode status state stdin fd prompt \
    helper source provider issuer elevation version usage limit attempts error fingerprint";
const VERBS: &str = "rotate reset change revoke get put create delete update list describe no ask use skip with \
    invalid bad missing failed wrong expired weak leaked";

#[derive(Clone, Copy, PartialEq)]
pub enum NameKind {
    /// It ends with a secret's name, as `DB_PASSWORD` does.
    Secret,
    /// It is a secret's name only with `=`, quotes or a random value, as `DB_PASSWORD_PROD` and `reset_token` are.
    Qualified,
    /// Its value is a secret if it is not a short number.
    Session,
    /// Its value is a secret if it is long and in a URL's query, as with `key` and `sig`.
    Ambiguous,
    Authorization,
    Cookie,
}

/// Whether a field with this name holds nothing but a secret.
pub fn is_secret_name(name: &str) -> bool {
    NAME_FRAGMENT.is_match(name)
        && matches!(classify_name(name), Some(NameKind::Secret | NameKind::Authorization | NameKind::Cookie))
}

pub fn classify_name(name: &str) -> Option<NameKind> {
    let words = split_words(name);
    let is_listed = |list: &str, word: &str| list.split_whitespace().any(|listed| listed == word);
    let has_suffix = |list: &str, word: &str| list.split_whitespace().any(|suffix| word.ends_with(suffix));
    let get_previous = |index: usize| index.checked_sub(1).map_or("", |previous| words[previous].as_str());
    let is_secret_word = |index: &usize| match (get_previous(*index), words[*index].as_str()) {
        (previous, "key") => is_listed(KEY_QUALIFIERS, previous),
        (previous, "pass") => !is_listed(UPSTREAM_KINDS, previous),
        ("rediscli", "auth") | (_, "pw") => true,
        (_, word) => has_suffix(SECRET_SUFFIXES, word) && !is_listed(FALSE_MATCHES, word),
    };
    let last_index = words.len().checked_sub(1)?;
    match ((0..words.len()).rfind(is_secret_word), get_previous(last_index), words[last_index].as_str()) {
        (_, _, "authorization") => Some(NameKind::Authorization),
        (_, _, "cookie") => Some(NameKind::Cookie),
        (_, "session", "id") => Some(NameKind::Session),
        (_, _, word) if has_suffix(SESSION_SUFFIXES, word) => Some(NameKind::Session),
        (Some(index), ..) if words[index + 1..].iter().any(|word| is_listed(METADATA_WORDS, word)) => None,
        (Some(index), ..) if index < last_index || is_listed(VERBS, &words[0]) => Some(NameKind::Qualified),
        (Some(_), ..) => Some(NameKind::Secret),
        (None, _, "key" | "sig" | "signature" | "auth" | "code" | "session") => Some(NameKind::Ambiguous),
        _ => None,
    }
}

/// The words of a name in snake, kebab or camel case, in lower case and without digits.
fn split_words(name: &str) -> Vec<String> {
    let is_same_word = |left: &u8, right: &u8| {
        left.is_ascii_alphabetic()
            && right.is_ascii_alphabetic()
            && !(left.is_ascii_lowercase() && right.is_ascii_uppercase())
    };
    let words = name.as_bytes().chunk_by(is_same_word).filter(|word| word[0].is_ascii_alphabetic());
    words.map(|word| String::from_utf8_lossy(word).to_ascii_lowercase()).collect()
}
