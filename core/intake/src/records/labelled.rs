//! Records written as `Label: value` lines: the message of a Windows event, and Wazuh's `alerts.log`.

use std::borrow::Cow;

use super::Fields;

const MAX_WAZUH_LINES: usize = 200;
/// The separator with which Hayabusa joins the lines of a message.
pub const BROKEN_BAR: &str = " ¦ ";

/// `Account Name: x`, indented under `New Logon:`, has the key `New_Logon.Account_Name`. Splunk puts `Key=x` above.
pub fn parse_windows_message(text: &str) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
    let mut section = "";
    text.lines().flat_map(|line| line.split(BROKEN_BAR)).filter_map(move |line| {
        let (label, value) = line.split_once([':', '='])?;
        let is_indented = line.starts_with([' ', '\t']);
        if !is_indented {
            section = if value.trim_ascii().is_empty() { label } else { "" };
        }
        let key = match label.trim_ascii() {
            label if is_indented && !section.is_empty() => format!("{section}.{label}").replace(' ', "_").into(),
            label if label.contains(' ') => label.replace(' ', "_").into(),
            label => label.into(),
        };
        Some((key, value.into()))
    })
}

/// Parses a multi-line `** Alert` into the keys of Wazuh's JSON. Also returns its length in bytes.
pub fn parse_wazuh_alert(text: &str) -> Option<(Fields<'_>, usize)> {
    let first = text.starts_with("** Alert ").then(|| text.split_inclusive('\n').next())??;
    let body = text[first.len()..].split_inclusive('\n').take(MAX_WAZUH_LINES);
    let body: Vec<_> = body.take_while(|line| !line.trim().is_empty() && !line.starts_with("** Alert ")).collect();
    let [origin, rule, details @ ..] = body.as_slice() else { return None };
    let (id, rest) = rule.strip_prefix("Rule: ")?.split_once(" (level ")?;
    let (level, description) = rest.split_once(") -> ")?;
    let mut pairs = vec![("timestamp", *origin), ("rule.id", id), ("rule.level", level)];
    pairs.push(("rule.description", description.trim().trim_matches('\'')));
    pairs.extend(first.split_once("- ")?.1.split(',').map(|group| ("rule.groups", group)));
    // After the four words of the time comes `(agent) address->file` or `manager->file`.
    let agent = origin.split("->").next()?.split_whitespace().skip(4).filter(|word| *word != "any");
    pairs.extend(agent.map(|word| ("agent.name", word.trim_matches(['(', ')']))));
    let details = details.iter().map(|line| match line.split_once(": ") {
        Some(("Src IP", address)) => ("data.srcip", address),
        Some(("Dst IP", address)) => ("data.dstip", address),
        Some(("User", name)) => ("data.dstuser", name),
        Some(("Src Port" | "Dst Port" | "Src Location" | "Dst Location", _)) => ("", ""),
        _ => ("full_log", *line),
    });
    pairs.extend(details);
    let length = first.len() + body.iter().map(|line| line.len()).sum::<usize>();
    Some((Fields::from_pairs(pairs.into_iter().map(|(key, value)| (key.into(), value.into()))), length))
}
