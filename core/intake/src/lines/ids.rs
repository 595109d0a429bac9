//! The text alerts of Snort and Suricata.

use stair_api::Severity;

use super::find_between;
use crate::flow::{Endpoint, Flow};
use crate::normalize::{is_blank, parse_address_with_port, parse_endpoint};
use crate::parsed_event::{ParsedEvent, ParsedLine};
use crate::time::TimestampParser;
use crate::{Machine, threat};

const MAX_FULL_ALERT_LINES: usize = 100;

/// What follows the time in a fast alert: `[**] [1:2:3] Title [**] [Priority: 2] {TCP} a:1 -> b:2`.
pub fn parse_fast_alert<'a>(after_time: &str) -> Option<ParsedLine<'a>> {
    let rest = after_time.trim_ascii_start();
    if !rest.starts_with('[') {
        return None;
    }
    let (action, rest) = rest.split_once("[**] ")?;
    parse_alert_with_action(action, rest)
}

/// Parses a syslog message, which starts with the action or with the rule id.
pub fn parse_syslog_alert<'a>(message: &str) -> Option<ParsedLine<'a>> {
    let is_action = |(word, rest): &(&str, &str)| !word.contains(':') && rest.starts_with('[');
    let (action, rest) = message.split_once(' ').filter(is_action).unwrap_or(("", message));
    parse_alert_with_action(action, rest)
}

fn parse_alert_with_action<'a>(action: &str, rest: &str) -> Option<ParsedLine<'a>> {
    let (format, mut event) = parse_signature_line(rest)?;
    if let Some(crate::Activity::Alert { blocked, .. }) = event.as_mut().map(|event| &mut event.what.activity) {
        *blocked =
            ["[drop]", "[block]", "[reset]", "[reject]"].iter().any(|word| action.trim().eq_ignore_ascii_case(word));
    }
    Some((format, event))
}

/// Parses an alert that starts at its rule id.
fn parse_signature_line<'a>(text: &str) -> Option<ParsedLine<'a>> {
    let (rule, rest) = text.strip_prefix('[')?.split_once(']')?;
    // A packet that could not be decoded has no addresses.
    let undecoded = || Some((rest.split_once("[Raw pkt")?.0, "}->"));
    let (rest, traffic) = rest.rsplit_once('{').or_else(undecoded)?;
    let (protocol, traffic) = traffic.split_once('}')?;
    let (source, destination) = traffic.split_once("->")?;
    let title_end = ["[**]", "[Classification: ", "[Priority: "].iter().find_map(|marker| rest.find(marker))?;
    let (title, labels) = rest.split_at(title_end);
    let flow = parse_flow(source, destination, ["TCP", "UDP", "SCTP"].contains(&protocol))?;
    Some(("fast-alert", Some(build_alert(rule, title, labels, flow))))
}

/// Parses Snort's multi-line format, which starts with `[**] [1:2:3] Title [**]`. Also returns its length in bytes.
pub fn parse_full_alert<'a>(text: &str, time_parser: &TimestampParser) -> Option<(ParsedEvent<'a>, usize)> {
    let mut lines = text.split_inclusive('\n').take(MAX_FULL_ALERT_LINES);
    let first = lines.next()?;
    let (rule, title) = first.strip_prefix("[**] [")?.split_once(']')?;
    let body: Vec<_> = lines.take_while(|line| !line.trim().is_empty() && !line.starts_with("[**]")).collect();
    let time = body.iter().find_map(|line| time_parser.parse_prefix(line))?.0;
    let has_ports = body.iter().any(|line| line.starts_with("TCP ") || line.starts_with("UDP "));
    let traffic = |line: &&str| {
        let (before, destination) = line.split_once(" -> ")?;
        parse_flow(before.rsplit(' ').next()?, destination.split(' ').next()?, has_ports)
    };
    let flow = body.iter().filter_map(traffic).find(|flow| flow.source.machine.is_some());
    let event = build_alert(rule, title.split("[**]").next()?, body.first()?, flow.unwrap_or_default());
    Some((ParsedEvent { time: Some(time), ..event }, first.len() + body.iter().map(|line| line.len()).sum::<usize>()))
}

/// Both endpoints have an address or, as with ARP, neither has. Otherwise the line is truncated.
fn parse_flow(source: &str, destination: &str, has_ports: bool) -> Option<Flow> {
    let end = |text: &str| {
        let parsed = has_ports.then(|| parse_address_with_port(text)).flatten().or_else(|| parse_endpoint(text));
        Endpoint {
            machine: parsed.map(|(address, _)| Machine::from_address(address)),
            port: parsed.and_then(|(_, port)| port),
        }
    };
    let (source, destination) = (end(source.trim()), end(destination.trim()));
    (source.machine.is_some() == destination.machine.is_some()).then_some(Flow {
        source,
        destination,
        from_client: None,
    })
}

/// `labels` holds the classification and the priority.
fn build_alert<'a>(rule: &str, title: &str, labels: &str, flow: Flow) -> ParsedEvent<'a> {
    // Snort 2 can name the interface first.
    let title = title.trim().strip_prefix('<').and_then(|rest| rest.split_once("> ")).map_or(title, |(_, title)| title);
    let title = title.trim().trim_matches('"');
    let classification =
        threat::classify_alert(title, find_between(labels, "[Classification: ", &[']']).unwrap_or_default());
    let mut event = if is_blank(title) {
        ParsedEvent::new_alert(&format!("Rule {rule}"), classification.threat, false)
    } else {
        ParsedEvent::new_alert(title, classification.threat, false)
    };
    event.what.severity = classification.cap_severity(match find_between(labels, "[Priority: ", &[']']) {
        Some("1") => Severity::High,
        Some("2") => Severity::Medium,
        Some("3") => Severity::Low,
        _ => Severity::Info,
    });
    flow.assign_roles(&mut event, classification);
    event
}
