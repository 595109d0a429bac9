//! Converts a mapped record to an event: its activity, its severity and the roles of its parties.

use std::borrow::Cow;
use std::net::IpAddr;

use stair_api::Severity;

use super::record::MappedRecord;
use super::schema::{Field, Kind};
use crate::flow::{Endpoint, Flow};
use crate::lines::{LineParser, SyslogHeader};
use crate::normalize::{
    self, is_hash, is_host_name, is_unicast, parse_directory_account, truncate_name, truncate_text,
};
use crate::parsed_event::ParsedEvent;
use crate::technique::get_name_and_tactic;
use crate::threat::{self, ThreatClassification};
use crate::time::{RecordTime, TimestampParser};
use crate::{Activity, LoginMethod, Machine, MentionedEntity, Platform, Threat, command_rules, web};

/// For tools with a severity scale from 0 to 10.
const DEFAULT_SEVERITY_SCALE: [(f64, Severity); 5] = [
    (0.0, Severity::Info),
    (1.0, Severity::Low),
    (4.0, Severity::Medium),
    (7.0, Severity::High),
    (9.0, Severity::Critical),
];
const SEVERITY_WORDS: [(Severity, &[&str]); 5] = [
    (Severity::Info, &["info", "debug"]),
    (Severity::Low, &["low", "notice", "minor"]),
    (Severity::Medium, &["med", "warn", "moderate", "err"]),
    (Severity::High, &["high", "major", "severe"]),
    (Severity::Critical, &["crit", "very", "fatal", "emer", "alert"]),
];
const BLOCKING_ACTIONS: [&str; 9] =
    ["block", "drop", "deny", "denied", "reject", "reset", "prevent", "quarantin", "true"];

fn starts_with_any(text: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|start| text.get(..start.len()).is_some_and(|text| text.eq_ignore_ascii_case(start)))
}

pub fn parse_time(record: &MappedRecord, time_parser: &TimestampParser) -> Option<RecordTime> {
    record.find_value(Field::Time, |text| {
        let dated = || time_parser.parse(&format!("{} {text}", record.get_first(Field::Date)?), record.utc);
        time_parser.parse(&text, record.utc).or_else(dated)
    })
}

fn get_kind(record: &MappedRecord) -> Kind {
    record.get_setting(|layer| layer.activity).unwrap_or(Kind::Alert)
}

/// The log line that a pass-through `record` wraps. It can itself be a record.
pub fn get_wrapped_text<'a>(record: &MappedRecord<'a>) -> Option<Cow<'a, str>> {
    matches!(get_kind(record), Kind::Routine | Kind::Syslog | Kind::Carrier)
        .then(|| record.get_first(Field::LogLine))?
}

/// `None` if `record` wraps a log line.
pub fn convert_standalone_record<'a>(
    record: &MappedRecord<'a>,
    time_parser: &TimestampParser,
) -> Option<ParsedEvent<'a>> {
    let kind = get_kind(record);
    let is_standalone = !matches!(kind, Kind::Syslog | Kind::Carrier) && record.get_first(Field::LogLine).is_none();
    is_standalone.then(|| ParsedEvent { time: parse_time(record, time_parser), ..build_event(record, kind) })
}

/// Returns false if `record` only wraps a line, and that line has an unknown format.
pub fn convert_record(
    record: &MappedRecord,
    lines: &mut LineParser,
    time_parser: &TimestampParser,
    emit: &mut dyn FnMut(ParsedEvent),
) -> bool {
    if let Some(event) = convert_standalone_record(record, time_parser) {
        emit(event);
        return true;
    }
    let (time, kind) = (parse_time(record, time_parser), get_kind(record));
    let log_line = record.get_first(Field::LogLine).unwrap_or_default();
    let (host, program, pid);
    let line_event = if kind == Kind::Syslog {
        [host, program, pid] =
            [Field::Host, Field::Program, Field::Pid].map(|field| record.get_first(field).unwrap_or_default());
        Some(lines.parse_message(&SyslogHeader { host: &host, program: &program, pid: &pid, message: &log_line }))
    } else {
        log_line.lines().next().and_then(|line| {
            lines.parse_line(line).or_else(|| Some(lines.parse_message(&SyslogHeader::parse_undated(line)?)))
        })
    };
    match line_event {
        Some((_, Some(line_event))) => {
            emit_line_event(record, ParsedEvent { time: time.or(line_event.time), ..line_event }, emit)
        }
        Some((_, None)) => {}
        None if kind == Kind::Carrier => return false,
        None => emit(ParsedEvent { time, ..build_event(record, kind) }),
    }
    log_line.lines().skip(1).filter_map(|line| lines.parse_line(line)?.1).for_each(emit);
    true
}

/// Emits `line_event`, and also the vendor's alert in `record` if its severity reaches the threshold.
fn emit_line_event(record: &MappedRecord, mut line_event: ParsedEvent, emit: &mut dyn FnMut(ParsedEvent)) {
    let kind = get_kind(record);
    let (is_routine, is_alert) = match line_event.what.activity {
        Activity::Routine { .. } => (true, false),
        Activity::Alert { .. } => (false, true),
        _ => (false, false),
    };
    if !is_alert || line_event.what.platform == Platform::Linux {
        line_event.what.host = Machine::merge_records(line_event.what.host.take(), build_machine(record, Field::Host));
    }
    let threshold = if is_routine { Severity::Low } else { Severity::High };
    if kind == Kind::Alert && !is_alert && parse_severity(record) >= Some(threshold) {
        let mut vendor_alert = ParsedEvent { time: line_event.time, ..build_event(record, kind) };
        (vendor_alert.what.host, vendor_alert.what.platform) = (line_event.what.host.clone(), line_event.what.platform);
        if line_event.what.remote.is_some() {
            (vendor_alert.what.remote, vendor_alert.what.relays) =
                (line_event.what.remote.clone(), line_event.what.relays.clone());
        }
        vendor_alert.what.account = line_event.what.account.clone().or(vendor_alert.what.account);
        emit(vendor_alert);
        if is_routine && line_event.session.is_none() {
            return;
        }
    }
    emit(line_event);
}

fn build_event<'a>(record: &MappedRecord<'a>, kind: Kind) -> ParsedEvent<'a> {
    let service = || record.get_setting(|layer| layer.service.as_deref()).unwrap_or("account");
    let title = || record.get_title().unwrap_or("Untitled record".into());
    let command = record.get_first(Field::Command);
    let mut classification = ThreatClassification::from_threat(Threat::Other);
    let mut event = match kind {
        Kind::Alert => {
            let event;
            (event, classification) = build_alert(record, &title());
            event
        }
        Kind::Routine | Kind::Syslog | Kind::Carrier => command
            .as_deref()
            .and_then(command_rules::match_command)
            .unwrap_or_else(|| ParsedEvent::new_routine(&title())),
        Kind::Login => {
            ParsedEvent::new(Activity::Login { service: service().into(), method: LoginMethod::Other, key: None })
        }
        Kind::LoginFailed => ParsedEvent::new_failed_login(service(), false),
        Kind::AccountCreated => ParsedEvent::new(Activity::AccountCreated { uid: None }),
        Kind::AddedToGroup => ParsedEvent::new(Activity::AddedToGroup {
            group: truncate_name(&record.get_first(Field::Group).unwrap_or_default()),
        }),
        Kind::PasswordChanged => ParsedEvent::new(Activity::PasswordChanged),
        Kind::Request => build_request(record),
    };
    if let Some(command) = command {
        event.add_command_mention(&command);
    }
    add_objects(record, &mut event);
    event.what.platform = detect_platform(record, &event);
    add_machines(record, &mut event, classification);
    add_accounts(record, &mut event);
    event.sample = event.sample.or_else(|| record.get_first(Field::Detail));
    event
}

fn build_alert<'a>(record: &MappedRecord, title: &str) -> (ParsedEvent<'a>, ThreatClassification) {
    let technique = record.find_value(Field::Technique, |text| find_technique_id(&text).map(str::to_owned));
    let technique = record.get_setting(|layer| layer.technique.clone()).or(technique);
    let from_technique = || {
        let (name, tactic) = get_name_and_tactic(technique.as_deref()?)?;
        threat::classify_title(name).or_else(|| threat::classify_title(tactic))
    };
    let classification = record
        .get_setting(|layer| layer.threat.map(ThreatClassification::from_threat))
        .or_else(|| threat::classify_title(title))
        .or_else(|| record.find_value(Field::Category, |category| threat::classify_category(&category)))
        .or_else(from_technique)
        .unwrap_or(ThreatClassification::from_threat(Threat::Other));
    let has_blocking_action =
        || record.find_value(Field::Action, |action| starts_with_any(&action, &BLOCKING_ACTIONS).then_some(true));
    let mut event = ParsedEvent::new_alert(
        title,
        classification.threat,
        record.get_setting(|layer| layer.blocked).or_else(has_blocking_action) == Some(true),
    );
    let default_severity = if classification.threat == Threat::Other { Severity::Low } else { Severity::Medium };
    event.what.severity = classification.cap_severity(parse_severity(record).unwrap_or(default_severity));
    if technique.is_some() {
        event.what.technique = technique;
    }
    (event, classification)
}

/// The first `T1234` or `T1234.001` in the text.
fn find_technique_id(text: &str) -> Option<&str> {
    let digits = |from: usize, count: usize| {
        text.get(from..from + count).is_some_and(|part| part.bytes().all(|byte| byte.is_ascii_digit()))
    };
    let (start, _) = text.match_indices("T1").find(|(start, _)| digits(start + 1, 4))?;
    let is_sub_technique = text[start + 5..].starts_with('.') && digits(start + 6, 3);
    Some(&text[start..start + if is_sub_technique { 9 } else { 5 }])
}

fn parse_severity(record: &MappedRecord) -> Option<Severity> {
    let scale = record.get_setting(|layer| layer.scale.as_deref()).unwrap_or(&DEFAULT_SEVERITY_SCALE);
    let stated = record.find_value(Field::Severity, |text| match text.replace(',', ".").parse::<f64>() {
        Ok(number) => scale.iter().rfind(|(threshold, _)| number >= *threshold).map(|(_, severity)| *severity),
        Err(_) => SEVERITY_WORDS.iter().find(|(_, words)| starts_with_any(&text, words)).map(|(severity, _)| *severity),
    });
    stated.or_else(|| record.get_setting(|layer| layer.severity))
}

fn build_request<'a>(record: &MappedRecord) -> ParsedEvent<'a> {
    let url = record.get_first(Field::Url).unwrap_or_default();
    let mut words = url.split(' ');
    // Some formats keep the whole request line in one field.
    let (method, target) = match (words.next(), words.next()) {
        (Some(method), Some(target)) if !method.starts_with('/') => (Cow::from(method), target),
        _ => (record.get_first(Field::Method).unwrap_or("GET".into()), &*url),
    };
    let query = record.get_first(Field::Query).filter(|_| !target.contains('?'));
    let target = query.map_or(Cow::from(target), |query| format!("{target}?{query}").into());
    web::parse_request(&method, &target, parse_number(record, Field::Status).unwrap_or(0), &[]).into_owned()
}

fn parse_number(record: &MappedRecord, field: Field) -> Option<u16> {
    record.find_value(field, |text| text.parse().ok())
}

/// Builds one endpoint from the values of `field`: the first name, and preferably a unicast IPv4 address.
fn build_endpoint(record: &MappedRecord, field: Field, port: Option<Field>) -> Endpoint {
    let (mut machine, mut found_port) = (Machine::default(), None);
    let is_preferred = |address: IpAddr| address.is_ipv4() && !address.is_loopback() && is_unicast(address);
    record.for_each_value(field, |text| {
        // The last segment of an ARN identifies the instance.
        let text = text.strip_prefix("arn:").and_then(|arn| arn.rsplit('/').next()).unwrap_or(text);
        let endpoint = normalize::parse_endpoint(text);
        match endpoint {
            Some((address, port))
                if machine.address.is_none_or(|known| !is_preferred(known) && is_preferred(address)) =>
            {
                (machine.address, found_port) = (Some(address), port);
            }
            None if machine.name.is_none() && is_host_name(text) => machine.name = Some(text.to_owned()),
            _ => {}
        }
    });
    Endpoint {
        machine: (machine != Machine::default()).then_some(machine),
        port: port.and_then(|port| parse_number(record, port)).or(found_port),
    }
}

fn build_machine(record: &MappedRecord, field: Field) -> Option<Machine> {
    build_endpoint(record, field, None)
        .machine
        .filter(|machine| machine.name.is_some() || machine.address.is_some_and(is_unicast))
}

fn add_machines(record: &MappedRecord, event: &mut ParsedEvent, classification: ThreatClassification) {
    let from_client = record.find_value(Field::Direction, |direction| match &*direction {
        "to_server" | "C2S" => Some(true),
        "to_client" | "S2C" => Some(false),
        _ => None,
    });
    let source = build_endpoint(record, Field::Source, Some(Field::SourcePort));
    let destination = build_endpoint(record, Field::Destination, Some(Field::DestinationPort));
    Flow { source, destination, from_client }.assign_roles(event, classification);
    let is_same_machine = |a: &Machine, b: &Machine| {
        a.address.is_some() && a.address == b.address || a.name.is_some() && a.name == b.name
    };

    if let Some(host) = build_machine(record, Field::Host) {
        if event.what.remote.as_ref().is_some_and(|remote| is_same_machine(remote, &host)) {
            std::mem::swap(&mut event.what.remote, &mut event.what.host);
        }
        let other = event.what.host.take_if(|other| !is_same_machine(other, &host));
        if let Some(address) = other.and_then(|other| other.address) {
            event.add_mention(MentionedEntity::Address(address));
        }
        event.what.host = Machine::merge_records(Some(host), event.what.host.take());
    }
    if let Some(remote) = build_machine(record, Field::Remote) {
        event.what.remote =
            Some(remote).filter(|remote| event.what.host.as_ref().is_none_or(|host| !is_same_machine(remote, host)));
    }
    if let Some(peer) = event.what.remote.as_ref().and_then(|remote| remote.address) {
        record.for_each_value(Field::Forwarded, |header| {
            event.set_client_from_chain([web::parse_forwarded_hops(header), vec![peer]].concat())
        });
    }
    event.what.port = parse_number(record, Field::Port).filter(|port| *port > 0).or(event.what.port);

    let named = [event.what.remote.clone(), event.what.host.clone()].map(Option::unwrap_or_default);
    record.for_each_value(Field::Addresses, |list| {
        let addresses =
            list.split([',', ' ']).filter_map(normalize::parse_address).filter(|address| is_unicast(*address));
        for address in addresses.filter(|address| named.iter().all(|machine| machine.address != Some(*address))) {
            event.add_mention(MentionedEntity::Address(address));
        }
    });
    record.for_each_value(Field::Hosts, |name| {
        if is_host_name(name) && named.iter().all(|machine| machine.name.as_deref() != Some(name)) {
            event.add_mention(MentionedEntity::Host(name.to_owned()));
        }
    });
}

fn add_accounts(record: &MappedRecord, event: &mut ParsedEvent) {
    let bare = |name: &str| normalize::normalize_account(name.split('@').next()?);
    let raw_name = record.find_value(Field::Account, |text| parse_directory_account(&text).map(truncate_name));
    event.what.account = raw_name.as_deref().and_then(bare);
    // An identity provider identifies an account only by its full email address.
    if let Some(address) = raw_name.filter(|name| name.contains('@') && event.what.platform != Platform::Windows) {
        event.add_mention(MentionedEntity::Account(address));
    }
    record.for_each_value(Field::Accounts, |text| {
        if let Some(name) =
            parse_directory_account(text).and_then(bare).filter(|name| Some(name) != event.what.account.as_ref())
        {
            event.add_mention(MentionedEntity::Account(name));
        }
    });
}

fn add_objects(record: &MappedRecord, event: &mut ParsedEvent) {
    record.for_each_value(Field::Files, |path| event.add_mention(MentionedEntity::File(truncate_text(path))));
    record.for_each_value(Field::Resources, |name| {
        event.add_mention(MentionedEntity::CloudResource(truncate_name(name)))
    });
    record.for_each_value(Field::Domains, |text| {
        let authority =
            text.split_once("://").map_or(text, |(_, rest)| rest).split(['/', ':']).next().unwrap_or_default();
        if is_host_name(authority) && authority.contains('.') {
            event.add_mention(MentionedEntity::Domain(authority.to_ascii_lowercase()));
        }
    });
    // One hash identifies a file, and Sysmon lists several in one field.
    let longest = |text: Cow<str>| {
        text.split([',', '=']).filter(|part| is_hash(part)).max_by_key(|hash| hash.len()).map(str::to_ascii_lowercase)
    };
    if let Some(hash) = record.find_value(Field::Hashes, longest) {
        event.add_mention(MentionedEntity::Hash(hash));
    }
}

fn detect_platform(record: &MappedRecord, event: &ParsedEvent) -> Platform {
    let stated = || {
        record.find_value(Field::Os, |os| match () {
            () if starts_with_any(&os, &["win", "microsoft win"]) => Some(Platform::Windows),
            () if starts_with_any(&os, &["linux", "ubuntu", "debian", "rhel", "centos"]) => Some(Platform::Linux),
            () => None,
        })
    };
    let is_windows_path = |mention: &MentionedEntity| match mention {
        MentionedEntity::File(text) | MentionedEntity::Process(text) => {
            let program = text.split(' ').next().unwrap_or_default();
            text.contains(":\\") || text.starts_with('\\') || text.ends_with(".exe") || program.ends_with(".exe")
        }
        _ => false,
    };
    let implied = || event.what.mentions.iter().any(is_windows_path).then_some(Platform::Windows);
    stated().or_else(|| record.get_setting(|layer| layer.platform)).or_else(implied).unwrap_or(Platform::Unknown)
}
