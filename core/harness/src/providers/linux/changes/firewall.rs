//! One set of rules, written for nftables or for iptables.

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use stair_api::string_enum;

use crate::providers::linux::transport::Script;

const HOOKS: [&str; 3] = ["INPUT", "FORWARD", "OUTPUT"];
const FAMILIES: [(&str, u8); 2] = [("ip", 4), ("ip6", 6)];
const MAX_CONNECTIONS_PER_MINUTE: u32 = 60;
const MAX_BURST_PACKETS: u32 = 30;
/// Shared by all changes. `shell/nftables.sh` has the same name.
const NFT_TABLE: &str = "inet stair_firewall";

/// Installed on the host, where it runs without Stair.
const BOOT_SCRIPT: &str = concat!(
    include_str!("../../../../shell/session.sh"),
    include_str!("../../../../shell/change.sh"),
    include_str!("../../../../shell/nftables.sh"),
    include_str!("../../../../shell/iptables.sh"),
    include_str!("../../../../shell/firewall.sh"),
    include_str!("../../../../shell/boot.sh"),
    "run_boot_script \"$1\"",
);

string_enum!(Backend { Nft, Iptables });

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PacketMatch {
    All,
    Loopback,
    /// From and to the listed networks.
    From,
    To,
    /// TCP resets, which tell a peer that its connection has ended.
    Resets,
    /// DHCP and neighbour discovery, without which the host would lose its address.
    Housekeeping,
    ToPort(u16),
    /// Sent to this port of the host, and passed on to a container.
    ToPublishedPort(u16),
    Flooding(u16),
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// Leaves them to the host's own rules.
    Pass(PacketMatch),
    Drop(PacketMatch),
}

/// For incoming, forwarded and outgoing packets.
pub type Rules = [Vec<Rule>; 3];

#[derive(Debug, Serialize, Deserialize)]
pub struct Firewall {
    pub name: String,
    pub backend: Backend,
    pub networks: Vec<IpNet>,
    pub rules: Rules,
    /// Policy protects a path of the boot entry, so none is installed.
    #[serde(default)]
    pub is_boot_entry_protected: bool,
}

impl Firewall {
    /// Loads the rules, or sets their expiry if they are loaded. Without `seconds` they have no end.
    pub fn add_load_call(&self, script: &mut Script, seconds: Option<u64>) {
        let [ruleset, ipv6_ruleset] = match self.backend {
            Backend::Nft => {
                let listed = [true, false].map(|ipv4| self.list_networks(ipv4).collect());
                [render_nft_ruleset(&self.name, &self.rules, &listed), String::new()]
            }
            Backend::Iptables => [true, false].map(|ipv4| self.render_iptables_ruleset(ipv4, seconds.is_some())),
        };
        let boot_script = if self.is_boot_entry_protected { "" } else { BOOT_SCRIPT };
        let (backend, seconds) = (self.backend.to_string(), seconds.unwrap_or(0).to_string());
        script
            .add_call("firewall_apply", [backend.as_str(), &self.name, &seconds, &ruleset, &ipv6_ruleset, boot_script]);
    }

    /// `action` is "check" or "undo".
    pub fn add_call(&self, script: &mut Script, action: &str) {
        script.add_call(&format!("firewall_{action}"), [&self.backend.to_string(), &self.name]);
    }

    fn list_networks(&self, ipv4: bool) -> impl Iterator<Item = String> {
        self.networks.iter().filter(move |network| network.addr().is_ipv4() == ipv4).map(format_network)
    }

    fn render_iptables_ruleset(&self, ipv4: bool, expires: bool) -> String {
        let mut text = format!("*filter\n{}", HOOKS.map(|hook| format!(":{}_{hook} - [0:0]\n", self.name)).concat());
        for (hook, rules) in HOOKS.iter().zip(&self.rules) {
            let chain = format!("-A {}_{hook}", self.name);
            if expires {
                text += &format!("{chain} -m time --datestart @UNTIL@ -j RETURN\n");
            }
            for rule in rules {
                let (packets, verdict) = rule.get_match_and_verdict("RETURN", "DROP");
                text.extend(
                    self.render_iptables_matches(packets, hook, ipv4)
                        .iter()
                        .map(|test| format!("{chain} {test} -j {verdict}\n")),
                );
            }
        }
        text + "COMMIT"
    }

    fn render_iptables_matches(&self, packets: PacketMatch, hook: &str, ipv4: bool) -> Vec<String> {
        match packets {
            PacketMatch::All => vec![String::new()],
            PacketMatch::Loopback => vec![if hook == "INPUT" { "-i lo" } else { "-o lo" }.into()],
            PacketMatch::From => self.list_networks(ipv4).map(|network| format!("-s {network}")).collect(),
            PacketMatch::To => self.list_networks(ipv4).map(|network| format!("-d {network}")).collect(),
            PacketMatch::Resets => vec!["-p tcp --tcp-flags RST RST".into()],
            PacketMatch::Housekeeping if ipv4 => vec!["-p udp --sport 67:68 --dport 67:68".into()],
            PacketMatch::Housekeeping => {
                let discovery = (133..=136).map(|kind| format!("-p ipv6-icmp --icmpv6-type {kind}"));
                discovery.chain(["-p udp --sport 546:547 --dport 546:547".into()]).collect()
            }
            PacketMatch::ToPort(port) => ["tcp", "udp"].map(|protocol| format!("-p {protocol} --dport {port}")).into(),
            PacketMatch::ToPublishedPort(port) => {
                vec![format!("-m conntrack --ctstate DNAT --ctdir ORIGINAL --ctorigdstport {port}")]
            }
            PacketMatch::Flooding(port) => vec![format!(
                "-p tcp --syn --dport {port} -m hashlimit --hashlimit-name {} --hashlimit-mode srcip \
                 --hashlimit-above {MAX_CONNECTIONS_PER_MINUTE}/minute --hashlimit-burst {MAX_BURST_PACKETS}",
                self.name
            )],
        }
    }
}

impl Rule {
    fn get_match_and_verdict(self, pass: &'static str, drop: &'static str) -> (PacketMatch, &'static str) {
        match self {
            Self::Pass(packets) => (packets, pass),
            Self::Drop(packets) => (packets, drop),
        }
    }
}

/// A single address has no prefix length.
pub fn format_network(network: &IpNet) -> String {
    if network.prefix_len() == network.max_prefix_len() { network.addr().to_string() } else { network.to_string() }
}

/// `listed` holds the IPv4 and the IPv6 networks. Every chain first looks up the set `NAME_in_force`, which is filled
/// separately, and which the kernel empties at the expiry time.
pub fn render_nft_ruleset(name: &str, rules: &Rules, listed: &[Vec<String>; 2]) -> String {
    let mut lines = vec![format!("table {NFT_TABLE} {{")];
    let mut listed_families = Vec::new();
    for (family @ (_, version), networks) in FAMILIES.into_iter().zip(listed) {
        let address_type = format!("type ipv{version}_addr");
        if !networks.is_empty() {
            listed_families.push(family);
            let elements = networks.join(", ");
            lines.push(format!(
                "  set {name}_listed{version} {{ {address_type}; flags interval; elements = {{ {elements} }}; }}"
            ));
        }
        if rules[0].iter().any(|rule| matches!(rule, Rule::Drop(PacketMatch::Flooding(_)))) {
            lines.push(format!(
                "  set {name}_rates{version} {{ {address_type}; flags dynamic, timeout; timeout 2m; size 65535; }}"
            ));
        }
    }
    lines.push(format!("  set {name}_in_force {{ type nf_proto; flags timeout; }}"));
    for (hook, rules) in HOOKS.iter().zip(rules).filter(|(_, rules)| !rules.is_empty()) {
        let hook = hook.to_lowercase();
        let mut chain = format!("  chain {name}_{hook} {{ meta nfproto != @{name}_in_force return");
        for rule in rules {
            let (packets, verdict) = rule.get_match_and_verdict("return", "counter drop");
            for test in render_nft_matches(name, packets, &hook, &listed_families) {
                chain += &format!("\n    {}", format!("{test} {verdict}").trim_start());
            }
        }
        lines.push(chain + "; }");
        lines.push(format!("  chain {hook} {{ type filter hook {hook} priority -10; jump {name}_{hook}; }}"));
    }
    lines.join("\n") + "\n}"
}

/// For previews. The host writes this command itself, with the time that remains when it loads the rules.
pub fn render_nft_expiry(name: &str, seconds: Option<u64>) -> String {
    let timeout = seconds.map(|seconds| format!(" timeout {}", format_nft_duration(seconds))).unwrap_or_default();
    format!("add element {NFT_TABLE} {name}_in_force {{ ipv4{timeout}, ipv6{timeout} }}")
}

/// In its largest units, since nft refuses a long time in seconds.
fn format_nft_duration(seconds: u64) -> String {
    let parts = [(seconds / 86_400, 'd'), (seconds / 3600 % 24, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    parts.iter().filter(|(count, _)| *count > 0).map(|(count, unit)| format!("{count}{unit}")).collect()
}

fn render_nft_matches(name: &str, packets: PacketMatch, hook: &str, listed: &[(&str, u8)]) -> Vec<String> {
    match packets {
        PacketMatch::All => vec![String::new()],
        PacketMatch::Loopback => vec![if hook == "input" { "iif lo" } else { "oif lo" }.into()],
        PacketMatch::From => listed.iter().map(|(ip, version)| format!("{ip} saddr @{name}_listed{version}")).collect(),
        PacketMatch::To => listed.iter().map(|(ip, version)| format!("{ip} daddr @{name}_listed{version}")).collect(),
        PacketMatch::Resets => vec!["tcp flags & rst == rst".into()],
        PacketMatch::Housekeeping => {
            vec!["udp sport { 67, 68, 546, 547 } udp dport { 67, 68, 546, 547 }".into(), "icmpv6 type 133-136".into()]
        }
        PacketMatch::ToPort(port) => vec![format!("tcp dport {port}"), format!("udp dport {port}")],
        PacketMatch::ToPublishedPort(port) => {
            vec![format!(
                "meta l4proto {{ tcp, udp }} ct status dnat ct direction original ct original proto-dst {port}"
            )]
        }
        PacketMatch::Flooding(port) => {
            let opening = format!("tcp dport {port} tcp flags & (syn | ack) == syn");
            let limit =
                format!("limit rate over {MAX_CONNECTIONS_PER_MINUTE}/minute burst {MAX_BURST_PACKETS} packets");
            let update = |(ip, version)| format!("{opening} update @{name}_rates{version} {{ {ip} saddr {limit} }}");
            FAMILIES.map(update).into()
        }
    }
}
