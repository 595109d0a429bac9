//! The processes on a host that can be an attacker's.

use std::net::IpAddr;

use itertools::Itertools;
use stair_types::NodeClass;
use stair_types::facts::survey::{Process, Survey};

use super::context::ScoringContext;
use super::{Candidate, CandidateKind};
use crate::data::parameters;
use crate::facts::signatures::{extract_called_addresses, extract_paths, is_remote};
use crate::findings::artifacts::{Artifact, ArtifactKind};
use crate::findings::host_evidence::{HostEvidence, SurveyedItem};
use crate::graph::NodeIndex;

parameters!("process-candidates", {
    system_directories: Vec<String>,
});

const DNS_PORT: u16 = 53;

pub fn list_process_candidates<'a>(
    context: &ScoringContext,
    host_evidence: &'a HostEvidence<'a>,
) -> Vec<Candidate<'a>> {
    let candidates = host_evidence.processes.values().filter(|seen| seen.item.pid > 1 && !seen.item.program.is_empty());
    candidates.filter(|seen| !is_daemon(context, seen)).map(|seen| build_candidate(context, seen)).collect()
}

fn list_listening_ports<'a>(survey: &'a Survey, process: &'a Process) -> impl Iterator<Item = u16> + 'a {
    let listeners = survey.sockets.iter().filter(|socket| socket.peer.is_none() && socket.pids.contains(&process.pid));
    listeners.map(|socket| socket.local.port())
}

/// A service's own processes serve the attacker's requests and start during their sessions, but are not theirs.
fn is_daemon(context: &ScoringContext, seen: &SurveyedItem<Process>) -> bool {
    let (process, survey) = (seen.item, &*seen.first.survey);
    let system_program = PARAMETERS.system_directories.iter().any(|directory| process.program.starts_with(directory))
        && !context.planted.contains_key(process.program.as_str());

    let must_stay_up = &context.findings.graph[context.host_evidence.host].service_ports;
    if list_listening_ports(survey, process).any(|port| must_stay_up.contains(&port)) {
        return true;
    }
    // A second copy of a daemon, such as an sshd on another port, that the attacker's session started.
    let own_listener =
        list_listening_ports(survey, process).next().is_some() && find_malicious_client(context, process).is_some();
    system_program && !own_listener
}

pub fn find_malicious_client(context: &ScoringContext, process: &Process) -> Option<NodeIndex> {
    let findings = context.findings;
    let client = findings.graph.find_address(process.client?)?;
    let login = findings.find_client_login(context.host_evidence.host, process.client?, process.started);
    (findings.is_attacker(Some(client)) || login.is_some_and(|index| findings.sessions[index].hostile))
        .then_some(client)
}

fn list_outbound_peers(survey: &Survey, process: &Process) -> Vec<IpAddr> {
    let listening = |port| survey.sockets.iter().any(|socket| socket.peer.is_none() && socket.local.port() == port);
    let sockets =
        survey.sockets.iter().filter(|socket| socket.pids.contains(&process.pid) && !listening(socket.local.port()));
    let peers = sockets.filter_map(|socket| socket.peer).filter(|peer| peer.port() != DNS_PORT);
    peers.map(|peer| peer.ip().to_canonical()).filter(|address| is_remote(*address)).collect()
}

fn build_candidate<'a>(context: &ScoringContext, seen: &'a SurveyedItem<'a, Process>) -> Candidate<'a> {
    let (process, host_evidence) = (seen.item, context.host_evidence);
    let kind = ArtifactKind::Process { identity: process.identity.clone(), pid: process.pid, client: process.client };
    let mut trace = Artifact::new(host_evidence, seen, kind, Some(process.started), &process.account);
    trace.account = Some(process.account.clone());
    trace.paths = extract_paths(&process.command, host_evidence.get_home(&process.account), Some(&process.directory));
    trace.paths.push(process.program.clone());
    let called =
        list_outbound_peers(&seen.first.survey, process).into_iter().chain(extract_called_addresses(&process.command));
    trace.calls = called.unique().collect();
    Candidate {
        kind: CandidateKind::Process(seen),
        class: NodeClass::Process,
        key: process.identity.clone(),
        name: process.command.clone(),
        trace,

        evidence: seen.get_citation(),
    }
}

pub fn find_parent<'a>(seen: &SurveyedItem<'a, Process>) -> Option<&'a Process> {
    seen.first.survey.processes.iter().find(|other| other.pid == seen.item.parent)
}
