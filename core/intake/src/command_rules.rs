//! Detection rules for command lines that no sensor has raised an alert for.

use std::sync::LazyLock;

use regex::bytes::{RegexSet, RegexSetBuilder};
use serde::Deserialize;
use stair_api::Severity;

use crate::Threat;
use crate::parsed_event::ParsedEvent;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CommandRule {
    title: String,
    threat: Threat,
    severity: Severity,
    technique: String,
    pattern: String,
}

#[derive(Deserialize)]
struct CommandRuleFile {
    rule: Vec<CommandRule>,
}

static RULES: LazyLock<(Vec<CommandRule>, RegexSet)> = LazyLock::new(|| {
    let CommandRuleFile { rule: rules } =
        toml::from_str(include_str!("../data/commands.toml")).expect("the built-in rules are valid");
    let patterns =
        RegexSetBuilder::new(rules.iter().map(|rule| &rule.pattern)).unicode(false).case_insensitive(true).build();
    (rules, patterns.expect("the built-in patterns are valid"))
});

pub fn match_command<'a>(command: &str) -> Option<ParsedEvent<'a>> {
    let (rules, patterns) = &*RULES;
    let command = command.as_bytes();
    let rule = &rules[patterns.is_match(command).then(|| patterns.matches(command).iter().next())??];
    let mut event = ParsedEvent::new_alert(&rule.title, rule.threat, false);
    (event.what.severity, event.what.technique) = (rule.severity, Some(rule.technique.clone()));
    Some(event)
}
