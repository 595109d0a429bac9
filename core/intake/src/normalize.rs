//! Parses and normalizes addresses, host names and account names.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::Machine;
use crate::limits::{MAX_NAME_BYTES, MAX_TEXT_BYTES};

/// Placeholders that tools log for a missing value.
const PLACEHOLDERS: [&str; 11] =
    ["-", "?", "<na>", "n/a", "null", "(null)", "none", "(none)", "unknown", "(unknown)", "(empty)"];

pub fn truncate_bytes(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

pub fn truncate_text(text: &str) -> String {
    truncate_bytes(text, MAX_TEXT_BYTES).to_owned()
}

pub fn truncate_name(text: &str) -> String {
    truncate_bytes(text, MAX_NAME_BYTES).to_owned()
}

pub fn is_blank(value: &str) -> bool {
    value.is_empty()
        || value.len() <= 9 && PLACEHOLDERS.iter().any(|placeholder| placeholder.eq_ignore_ascii_case(value))
}

/// Parses zero-padded octets, as in `192.000.2.1`, as decimal.
fn parse_ipv4(text: &str) -> Option<Ipv4Addr> {
    let (mut octets, mut index, mut digits) = ([0_u8; 4], 0, 0);
    for byte in text.bytes() {
        match byte {
            b'0'..=b'9' if digits < 3 => {
                octets[index] = octets[index].checked_mul(10)?.checked_add(byte - b'0')?;
                digits += 1;
            }
            b'.' if digits > 0 && index < 3 => (index, digits) = (index + 1, 0),
            _ => return None,
        }
    }
    (index == 3 && digits > 0).then(|| octets.into())
}

pub fn parse_address(text: &str) -> Option<IpAddr> {
    let ipv6 = || text.split('%').next()?.parse::<Ipv6Addr>().ok().map(|address| address.to_canonical());
    parse_ipv4(text).map(IpAddr::V4).or_else(ipv6)
}

/// An address that may have a port after it.
pub fn parse_endpoint(text: &str) -> Option<(IpAddr, Option<u16>)> {
    let bare = || Some((parse_address(text.trim_matches(['[', ']']))?, None));
    bare().or_else(|| parse_address_with_port(text))
}

/// For `text` that ends in a port, which could otherwise parse as part of a short IPv6 address.
pub fn parse_address_with_port(text: &str) -> Option<(IpAddr, Option<u16>)> {
    let (host, port) = text.rsplit_once(':')?;
    Some((parse_address(host.trim_matches(['[', ']']))?, Some(port.parse().ok()?)))
}

/// False for the unspecified, broadcast and multicast addresses.
pub fn is_unicast(address: IpAddr) -> bool {
    !(address.is_unspecified() || address.is_multicast() || address == Ipv4Addr::BROADCAST)
}

pub fn is_host_name(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'_');
    text.len() <= 253 && text.bytes().all(allowed) && text.bytes().any(|byte| byte.is_ascii_alphabetic())
}

/// From an address or a host name.
pub fn parse_machine(text: &str) -> Option<Machine> {
    if let Some(address) = parse_ipv4(text) {
        return Some(Machine::from_address(address.into()));
    }
    if is_host_name(text) {
        return (!is_blank(text)).then(|| Machine { name: Some(text.to_owned()), address: None });
    }
    parse_endpoint(text).map(|(address, _)| Machine::from_address(address))
}

/// A Unix account, exactly as it was given.
pub fn normalize_account(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| truncate_name(text))
}

/// A directory service account without its `DOMAIN\` prefix. `None` for a system identity.
pub fn parse_directory_account(text: &str) -> Option<&str> {
    const SYSTEM: [&str; 5] = ["system", "local service", "network service", "localsystem", "anonymous logon"];
    let text = text.strip_prefix("CN=").and_then(|name| name.split(',').next()).unwrap_or(text);
    let name = text.rsplit('\\').next()?.trim_matches(['<', '>', ' ']);
    let is_system_account = name.split('@').next()?.ends_with('$')
        || ["S-1-", "DWM-", "UMFD-"].iter().any(|start| name.starts_with(start))
        || SYSTEM.iter().any(|system| system.eq_ignore_ascii_case(name));
    (!is_system_account && !is_blank(name)).then_some(name)
}

pub fn is_hash(text: &str) -> bool {
    matches!(text.len(), 32 | 40 | 64)
        && text.bytes().all(|byte| byte.is_ascii_hexdigit())
        && text.bytes().any(|byte| byte != b'0')
}
