//! Builds and parses node ids. Stored statements and steps refer to nodes by id, so the spelling must never change.

use std::fmt;
use std::net::IpAddr;

use stair_types::NodeClass;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum EntityId<'a> {
    Address(IpAddr),
    /// A host name or a domain.
    Host(&'a str),
    /// `host` is empty for an artifact that is on no known host.
    Artifact {
        class: NodeClass,
        host: &'a str,
        key: &'a str,
    },
}

impl<'a> EntityId<'a> {
    pub fn parse(id: &'a str) -> Option<Self> {
        match id.split_once(':')? {
            ("address", address) => address.parse().ok().map(Self::Address),
            ("host", name) => Some(Self::Host(name)),
            (class, rest) => {
                let (host, key) = rest.split_once(':')?;
                Some(Self::Artifact { class: class.parse().ok()?, host, key })
            }
        }
    }

    /// The key of `id`, if it is an artifact of `class` on `host`. Unlike `parse`, it allows colons in `host`.
    pub fn parse_key(id: &'a str, class: NodeClass, host: &str) -> Option<&'a str> {
        id.strip_prefix(&EntityId::Artifact { class, host, key: "" }.to_string())
    }
}

impl fmt::Display for EntityId<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Address(address) => write!(formatter, "address:{}", address.to_canonical()),
            Self::Host(name) => write!(formatter, "host:{}", name.trim_end_matches('.').to_lowercase()),
            Self::Artifact { class, host, key } => write!(formatter, "{class}:{host}:{key}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_ids_round_trip() {
        for id in ["address:2001:db8::1", "host:web-1", "file:web-1:/tmp/a:b", "ssh_key:web-1:/a#00", "account::ops"] {
            assert_eq!(EntityId::parse(id).map(|parsed| parsed.to_string()).as_deref(), Some(id));
        }
        assert_eq!(EntityId::parse("address:web-1"), None);
    }

    #[test]
    fn a_key_is_parsed_on_a_host_that_is_named_by_an_ipv6_address() {
        assert_eq!(EntityId::parse_key("file:2001:db8::1:/tmp/a", NodeClass::File, "2001:db8::1"), Some("/tmp/a"));
    }
}
