//! Access logs in the common and combined formats, with or without a virtual host and a forwarded client.

use std::net::IpAddr;

use super::request::parse_request;
use crate::Machine;
use crate::is_internal;
use crate::normalize::{is_blank, parse_address, parse_endpoint};
use crate::parsed_event::{ParsedEvent, ParsedLine};
use crate::records::pairs::find_unescaped;
use crate::time::TimestampParser;

const MAX_FORWARDED_HOPS: usize = 8;

pub fn parse_access_line<'a>(line: &'a str, time_parser: &TimestampParser) -> Option<ParsedLine<'a>> {
    // The user name is client-controlled, but servers escape quotes in it, so the first `] "` is the server's.
    let quote = memchr::memchr_iter(b'"', line.as_bytes()).find(|quote| line[..*quote].ends_with("] "))?;
    let (parties, timestamp_text) = line[..quote].rsplit_once('[')?;
    let (time, _) = time_parser.parse_prefix(timestamp_text)?;
    let (request_line, rest) = parse_quoted_field(&line[quote..])?;
    let status = rest.split_ascii_whitespace().next()?.parse().ok().filter(|status| *status < 1000)?;
    let (referrer, rest) = parse_quoted_field(rest).unwrap_or_default();
    let (agent, extras) = parse_quoted_field(rest).unwrap_or_default();

    let mut event = match request_line.split_once(' ') {
        Some((method, target))
            if (1..=20).contains(&method.len()) && method.bytes().all(|byte| byte.is_ascii_uppercase()) =>
        {
            let target = target
                .rsplit_once(' ')
                .filter(|(_, version)| version.starts_with("HTTP/"))
                .map_or(target, |(target, _)| target);
            parse_request(method, target, status, &[referrer, agent])
        }
        _ => ParsedEvent::new_routine("malformed web request"),
    };
    let (mut chain, name, user) = parse_client_fields(parties);
    // The header is trusted only as far as its sender, so a peer is required: an address or a Unix socket.
    if let Some((header, _)) = parse_quoted_field(extras).filter(|_| !chain.is_empty() || name == "unix:") {
        chain.splice(..0, parse_forwarded_hops(header));
    }
    event.set_client_from_chain(chain);
    if event.what.remote.is_none() {
        event.what.remote = Some(crate::normalize::parse_machine(name)?);
    }
    event.time = Some(time);
    // The name is logged whether or not its password was right.
    Some((
        "web-access",
        Some(if status < 400 && !is_blank(user) && user != "\"\"" { event.with_account(user) } else { event }),
    ))
}

/// The next quoted field, and the remaining text. A truncated field extends to the end of `text`.
fn parse_quoted_field(text: &str) -> Option<(&str, &str)> {
    let inside = &text[memchr::memchr(b'"', text.as_bytes())? + 1..];
    let end = find_unescaped(inside, b'"');
    Some(end.map_or((inside, ""), |end| (&inside[..end], &inside[end + 1..])))
}

/// Reads `[vhost] client[, proxy] ident user` as addresses, or failing that the client's name, and the user.
fn parse_client_fields(text: &str) -> (Vec<IpAddr>, &str, &str) {
    let mut words = text.split_ascii_whitespace().peekable();
    let first = words.peek().copied().unwrap_or_default();
    let listed =
        |word: &str| word.split(',').filter(|part| !part.is_empty()).map(parse_address).collect::<Option<Vec<_>>>();
    if listed(first).is_none() {
        words.next();
        words.next_if_eq(&"|");
    }
    let mut chain = Vec::new();
    while let Some(word) = words.next()
        && let Some(addresses) = listed(word)
    {
        chain.extend(addresses);
        if !word.ends_with(',') {
            // A second address is the client after a virtual host's, or our proxy after the client that it forwards for.
            if let Some(peer) = words.peek().and_then(|word| parse_address(word)) {
                let is_forwarded = chain.len() > 1 || is_internal(peer) && chain.iter().any(|hop| !is_internal(*hop));
                if !is_forwarded {
                    chain.clear();
                }
                chain.push(peer);
            }
            break;
        }
    }
    (chain, first, text.split_ascii_whitespace().next_back().filter(|user| *user != first).unwrap_or_default())
}

/// The addresses in an `X-Forwarded-For` header, parsed from its end because its start is client-controlled.
pub fn parse_forwarded_hops(header: &str) -> Vec<IpAddr> {
    let hops = header.rsplit(',').take(MAX_FORWARDED_HOPS).map_while(|hop| Some(parse_endpoint(hop.trim())?.0));
    let mut hops: Vec<_> = hops.collect();
    hops.reverse();
    hops
}

impl ParsedEvent<'_> {
    /// Finds the client in `chain`, the addresses that a request passed through. The last is the direct peer.
    ///
    /// The last proxy is trusted only for the hop before it. Internal hops are skipped if an external address precedes
    /// them.
    pub fn set_client_from_chain(&mut self, mut chain: Vec<IpAddr>) {
        chain.dedup();
        let Some(trusted_index) = chain.len().checked_sub(2) else {
            self.what.remote = chain.pop().map(Machine::from_address);
            return;
        };
        let client = chain[..=trusted_index].iter().rposition(|hop| !is_internal(*hop)).unwrap_or(trusted_index);
        self.what.remote = Some(Machine::from_address(chain[client]));
        self.what.relays = chain[client + 1..].iter().rev().take(MAX_FORWARDED_HOPS).rev().copied().collect();
    }
}
