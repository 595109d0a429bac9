//! How each script was used, and when the attacker's requests ran as the web server.

use std::path::Path;

use foldhash::HashMap;
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use stair_state::CitedSighting;
use stair_types::facts::WebAttack;
use stair_types::facts::survey::File;

use super::files::{get_file_text, is_web_script};
use super::requests::{
    MAX_REQUEST_DURATION, Request, can_run_code, find_planted_script, list_answered_requests, was_running,
};
use super::signatures::{may_run_requests, score_script};
use crate::data::{SCALE, parameters};
use crate::findings::Findings;
use crate::findings::access_window::{AccessLevel, AccessWindow, CLOCK_TOLERANCE, get_latest_instant};
use crate::findings::host_evidence::HostEvidence;
use crate::graph::NodeIndex;

parameters!("script-usage", {
    typical_request_duration: SignedDuration,
    max_deployment_duration: SignedDuration,
});

/// How one script was used.
#[derive(Debug, Clone, Copy, Default)]
pub struct ScriptUsage {
    /// By someone else, before the attacker's first request.
    pub legitimately: bool,
    /// It changed after that use.
    pub changed_since: bool,
    pub attacker: Option<NodeIndex>,
    /// The attacker passed it whole commands, which a page with a mere flaw would not run.
    pub for_commands: bool,
    /// The client that sent a body at the moment when the web server's account wrote it, and then requested it.
    pub uploader: Option<NodeIndex>,
}

pub struct ScriptUsageIndex<'a>(HashMap<&'a str, ScriptUsage>);

impl<'a> ScriptUsageIndex<'a> {
    pub fn new(findings: &Findings, host_evidence: &HostEvidence<'a>) -> Self {
        let answered = list_answered_requests(findings, host_evidence).collect_vec();
        let hostile = answered
            .iter()
            .filter(|request| request.event.hostile)
            .filter_map(|request| request.event.sightings.first());
        let first_attack = hostile.reduce(|first, other| if other.is_before(first) { other } else { first });
        let posts =
            answered.iter().filter(|request| request.sends_body).into_group_map_by(|request| request.event.remote);
        let mut usage: HashMap<&str, ScriptUsage> = HashMap::default();
        // By client and script, the bodies that were sent at the moment when it was written.
        let mut uploads: HashMap<_, Vec<&CitedSighting>> = HashMap::default();
        for request in &answered {
            let (Some(file), Some(sighted)) =
                (host_evidence.find_served_file(request.path), request.event.sightings.first())
            else {
                continue;
            };
            let used = usage.entry(&file.path).or_default();
            let client = request.event.remote;
            let sent = uploads.entry((client, &file.path)).or_insert_with(|| {
                let is_trusted = client.is_some_and(|client| findings.graph[client].trusted);
                let posts = posts.get(&client).filter(|_| !is_trusted && host_evidence.is_owned_by_its_site(file));
                let sent = posts.into_iter().flatten().flat_map(|post| post.event.sightings.iter());
                let sent =
                    sent.filter(|sent| sent.time.is_some_and(|time| was_running(time, file.changed))).collect_vec();
                if !sent.is_empty() && can_be_upload(host_evidence, file) { sent } else { Vec::new() }
            });
            let uploaded = sent.iter().any(|sent| sent.is_before(sighted));
            if uploaded {
                used.uploader = client;
            }
            if request.event.hostile {
                used.attacker = client;
                used.for_commands |= request.list_attacks().any(|attack| attack == WebAttack::ShellCommand);
            } else if request.is_ordinary(findings) && first_attack.is_none_or(|attack| sighted.is_before(attack)) {
                used.legitimately |= !uploaded;
                used.changed_since |= sighted.time.is_some_and(|time| get_latest_instant(time) < file.changed);
            }
        }
        Self(usage)
    }

    pub fn get_by_path(&self, path: &str) -> ScriptUsage {
        self.0.get(path).copied().unwrap_or_default()
    }
}

/// Whether a script can have been uploaded, as opposed to deployed a moment before someone happened to send a form.
fn can_be_upload(host_evidence: &HostEvidence, script: &File) -> bool {
    let text = get_file_text(script);
    let is_new = script.born.is_none_or(|born| script.changed.duration_since(born) < MAX_REQUEST_DURATION);
    if !(text.contains("<?") && is_new && get_serving_start(host_evidence).is_none_or(|since| since < script.changed)) {
        return false;
    }
    let files = host_evidence.files.values().map(|seen| seen.item);
    let others = files.filter(|file| {
        file.path != script.path && host_evidence.find_site(&file.path).is_some() && is_web_script(file)
    });
    let mut earlier = others.filter(|other| other.changed <= script.changed);
    let directory = Path::new(&script.path).parent();
    let among_data = earlier.clone().all(|other| Path::new(&other.path).parent() != directory);
    let mut came_after = |pause| earlier.all(|other| script.changed.duration_since(other.changed) > pause);
    if score_script(text).weight >= SCALE.strong {
        came_after(CLOCK_TOLERANCE)
    } else if may_run_requests(text) {
        came_after(if among_data { CLOCK_TOLERANCE } else { MAX_REQUEST_DURATION })
    } else {
        among_data && came_after(MAX_REQUEST_DURATION / 2)
    }
}

fn get_serving_start(host_evidence: &HostEvidence) -> Option<Timestamp> {
    let listeners = host_evidence
        .get_sites()
        .iter()
        .flat_map(|site| &site.ports)
        .filter_map(|port| host_evidence.find_listener(*port));
    listeners.map(|process| process.started).min()
}

/// The moments at which the attacker's requests ran as the web server's account.
pub fn list_request_windows(findings: &Findings, host_evidence: &HostEvidence) -> Vec<AccessWindow> {
    let acting = |request: &Request| request.event.hostile && can_run_code(findings, host_evidence, request.index);
    let requests = list_answered_requests(findings, host_evidence).filter(acting).collect_vec();
    let Some(first) = requests.iter().filter_map(|request| request.event.get_first_time()).min() else {
        return Vec::new();
    };
    // Logs count in seconds. That the pages had to be in place before they were attacked gives a finer bound.
    let usage = ScriptUsageIndex::new(findings, host_evidence);
    let in_use = usage
        .0
        .iter()
        .filter(|(_, used)| used.legitimately && !used.changed_since)
        .filter_map(|(path, _)| host_evidence.get_file(path));
    let deployed = in_use
        .map(|file| file.changed + PARAMETERS.max_deployment_duration)
        .filter(|time| *time < get_latest_instant(first))
        .max();

    let serving_since = get_serving_start(host_evidence);
    // Until the first upload is on disk, the attacker has nothing to act with.
    let uploads =
        usage.0.iter().filter(|(_, used)| used.uploader.is_some()).filter_map(|(path, _)| host_evidence.get_file(path));
    let uploaded = uploads.map(|file| file.changed - CLOCK_TOLERANCE).min();

    let accounts = host_evidence.list_web_accounts();
    let mut windows = Vec::new();
    for request in requests {
        let script = find_planted_script(findings, host_evidence, request.path);
        let level =
            if script.is_some() || request.runs_commands() { AccessLevel::Command } else { AccessLevel::Attack };
        let through = script.or(request.event.remote).unwrap_or(host_evidence.host);
        let written = host_evidence.find_served_file(request.path).map(|file| file.changed - CLOCK_TOLERANCE);
        let first_upload = uploaded.filter(|_| request.sends_body && level == AccessLevel::Attack);
        let not_before = [deployed, written, serving_since, first_upload].into_iter().flatten();
        for (time, account) in request.event.iter_times().cartesian_product(&accounts) {
            let to = get_latest_instant(time) + CLOCK_TOLERANCE;
            let from = not_before
                .clone()
                .filter(|bound| *bound < to)
                .fold(time - PARAMETERS.typical_request_duration, Timestamp::max);
            windows.push(AccessWindow {
                host: host_evidence.host,
                account: Some((*account).clone()),
                from,
                to,
                level,
                through,
            });
        }
    }
    windows
}
