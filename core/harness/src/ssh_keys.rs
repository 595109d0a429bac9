//! Fingerprints, as `ssh-keygen -l` and sshd's log give them.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use sha2::{Digest, Sha256};

fn format_fingerprint(public_key: &[u8]) -> String {
    format!("SHA256:{}", STANDARD_NO_PAD.encode(Sha256::digest(public_key)))
}

/// Splits off one length-prefixed field of SSH's wire format.
fn split_field(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u32::from_be_bytes(*length) as usize)
}

/// A key inside quoted options, such as `command="…"`, is not the line's key.
pub fn compute_key_fingerprint(authorized_keys_line: &str) -> Option<String> {
    let (mut quoted, mut escaped) = (false, false);
    let ends_word = |character: char| {
        quoted ^= character == '"' && !escaped;
        escaped = character == '\\';
        !quoted && character.is_ascii_whitespace()
    };
    let words: Vec<&str> = authorized_keys_line.split(ends_word).filter(|word| !word.is_empty()).take(3).collect();
    if words.first()?.starts_with('#') {
        return None;
    }
    words.array_windows().find_map(|[named, encoded]| {
        let key = STANDARD.decode(encoded).ok()?;
        let kind = split_field(&key)?.0;
        (kind == named.as_bytes() || kind == b"ssh-rsa" && named.starts_with("rsa-sha2-"))
            .then(|| format_fingerprint(&key))
    })
}

/// OpenSSH's own format holds the public half in the clear, even when the key has a passphrase.
pub(crate) fn compute_private_key_fingerprint(file: &str) -> Option<String> {
    let body = file.split_once("-----BEGIN OPENSSH PRIVATE KEY-----")?.1.split_once("-----END")?.0;
    let bytes = STANDARD.decode(body.split_whitespace().collect::<String>()).ok()?;
    let mut rest = bytes.strip_prefix(b"openssh-key-v1\0")?;
    for _cipher_and_key_derivation in 0..3 {
        rest = split_field(rest)?.1;
    }
    Some(format_fingerprint(split_field(rest.get(4..)?)?.0))
}
