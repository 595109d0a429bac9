//! Health checks of a host's services. They run on the host, since Stair's machine may have no route to them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use stair_api::Result;
use stair_config::ServiceUrl;

use super::transport::{HostConnection, Script, ScriptOutput};

/// Each service's HTTP status, or "up", "down" or "unknown".
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ServiceHealth(pub BTreeMap<String, String>);

/// Lower is better. A page that turns from 200 to 403 is broken, and one that always gave 403 is not.
fn rank_response(answer: &str) -> u8 {
    match answer.parse::<u16>() {
        Ok(400..500) => 1,
        Ok(500..) => 2,
        _ if answer == "down" => 3,
        _ => 0,
    }
}

impl ServiceHealth {
    pub fn list_down(&self) -> Vec<String> {
        self.0.iter().filter(|(_, answer)| rank_response(answer) > 1).map(|(name, _)| name.clone()).collect()
    }

    /// The services that the host has no program to probe.
    pub fn list_unprobed(&self) -> impl Iterator<Item = &String> {
        self.0.iter().filter(|(_, answer)| *answer == "unknown").map(|(name, _)| name)
    }

    /// Such as "nginx (403)".
    pub fn list_regressions(&self, before: &Self) -> Vec<String> {
        let got_worse = |(name, answer): &(&String, &String)| {
            before
                .0
                .get(*name)
                .is_some_and(|earlier| rank_response(earlier) < 2 && rank_response(answer) > rank_response(earlier))
        };
        self.0.iter().filter(got_worse).map(|(name, answer)| format!("{name} ({answer})")).collect()
    }

    pub fn list_responding(&self) -> Vec<&String> {
        self.0
            .iter()
            .filter(|(_, answer)| rank_response(answer) < 2 && *answer != "unknown")
            .map(|(name, _)| name)
            .collect()
    }

    pub fn from_output(link: &HostConnection, output: &ScriptOutput) -> Self {
        let text = output.get_text("probes");
        let answers: BTreeMap<&str, &str> = text.lines().filter_map(|line| line.split_once(' ')).collect();
        let answer = |index: usize| match answers.get(index.to_string().as_str()) {
            Some(answer) if answer.len() <= 7 && answer.chars().all(|c| c.is_ascii_alphanumeric()) => {
                answer.to_string()
            }
            _ => "down".into(),
        };
        Self(link.host.services.keys().enumerate().map(|(index, name)| (name.clone(), answer(index))).collect())
    }
}

/// The arguments of the shell's `probe`.
fn build_probe_arguments(ServiceUrl(url): &ServiceUrl) -> [String; 5] {
    [
        url.scheme().into(),
        url.host_str().unwrap_or_default().trim_matches(['[', ']']).into(),
        url.port_or_known_default().unwrap_or_default().to_string(),
        url[url::Position::BeforeHost..url::Position::AfterPort].into(),
        url[url::Position::BeforePath..url::Position::AfterQuery].into(),
    ]
}

pub fn add_probes(script: &mut Script, link: &HostConnection) {
    script.add_call("probe_all", link.host.services.values().flat_map(build_probe_arguments));
}

pub fn probe_services(link: &HostConnection) -> Result<ServiceHealth> {
    if link.host.services.is_empty() {
        return Ok(ServiceHealth::default());
    }
    let mut script = Script::default();
    add_probes(&mut script, link);
    Ok(ServiceHealth::from_output(link, &link.run_checked(&script)?))
}
