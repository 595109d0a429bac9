//! Postfix's relay configuration.

use ipnet::IpNet;
use stair_types::facts::is_internal;

use crate::findings::host_evidence::HostEvidence;

pub fn list_postfix_values<'a>(
    host_evidence: &HostEvidence<'a>,
    option: &str,
) -> impl Iterator<Item = &'a str> + use<'a> {
    host_evidence.get_option("postfix", option).unwrap_or_default().split([' ', ',']).filter(|item| !item.is_empty())
}

/// Postfix puts an IPv6 address in brackets.
pub fn parse_network(text: &str) -> Option<IpNet> {
    text.replace(['[', ']'], "").parse().ok()
}

/// More of the internet than any one organisation has.
fn is_public_network(network: IpNet) -> bool {
    let widest_own = if network.addr().is_ipv4() { 8 } else { 19 };
    let is_private = [network.network(), network.broadcast()].into_iter().all(is_internal);
    network.prefix_len() == 0 || network.prefix_len() < widest_own && !is_private
}

/// Splits `mynetworks` into the items that are open to the internet and the others.
pub fn partition_relay_networks<'a>(host_evidence: &HostEvidence<'a>) -> (Vec<&'a str>, Vec<&'a str>) {
    list_postfix_values(host_evidence, "mynetworks")
        .partition(|text| parse_network(text).is_some_and(is_public_network))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wide_public_network_is_an_open_relay_in_any_notation() {
        let is_open = |text| parse_network(text).is_some_and(is_public_network);
        for text in ["0.0.0.0/0", "0.0.0.0/1", "128.0.0.0/1", "192.0.0.0/2", "[::]/0", "[2000::]/3"] {
            assert!(is_open(text), "{text}");
        }
        for text in
            ["127.0.0.0/8", "10.0.0.0/8", "198.51.100.0/24", "[fc00::]/7", "[fe80::]/10", "hash:/etc/x", "!0.0.0.0/0"]
        {
            assert!(!is_open(text), "{text}");
        }
    }
}
