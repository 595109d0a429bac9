//! Services other than the web server and sshd that the attacker reached.

use itertools::Itertools;
use stair_types::Rationale;
use stair_types::facts::{Activity, Threat};

use super::signatures::is_redis_dump;
use crate::data::parameters;
use crate::findings::Findings;
use crate::findings::artifacts::ArtifactKind;
use crate::findings::host_evidence::HostEvidence;

parameters!("services", {
    public_ports: Vec<u16>,
    mail_ports: Vec<u16>,
});

fn list_attacked_ports(findings: &Findings, host_evidence: &HostEvidence) -> Vec<(u16, Rationale)> {
    let events = findings.list_malicious_events(host_evidence.host);
    let harmless_or_outbound = [Threat::Scan, Threat::Beacon, Threat::Exfiltration, Threat::DenialOfService];
    let inbound = events.filter(
        |event| matches!(&event.observation.activity, Activity::Alert { threat, .. } if !harmless_or_outbound.contains(threat)),
    );
    let alerted = inbound.filter_map(|event| {
        let (port, source) = (event.observation.port?, findings.graph.get_source_name(event.remote));
        Some((port, event.build_rationale(format!("{source} attacked port {port}: {}", event.format_label()))))
    });
    let written_by_redis = findings.list_host_artifacts(host_evidence.host).filter_map(|(node, trace)| {
        let file = host_evidence.get_file(trace.get_path()?).filter(|file| is_redis_dump(file))?;
        let rationale =
            Rationale::new(format!("Redis was made to write {}", file.path), findings.graph[node].evidence.clone());
        Some((host_evidence.get_option("redis", "port")?.parse().ok()?, rationale))
    });
    alerted.chain(written_by_redis).unique_by(|(port, _)| *port).collect()
}

/// An attacked service that is not meant to be public.
pub struct ExposedService {
    pub port: u16,
    pub name: String,
    pub attack: Rationale,
}

pub fn list_exposed_services(findings: &Findings, host_evidence: &HostEvidence) -> Vec<ExposedService> {
    let mut services = Vec::new();
    for (port, attack) in list_attacked_ports(findings, host_evidence) {
        let Some(process) = host_evidence.find_listener(port) else { continue };
        let is_attacker_process = findings.list_host_artifacts(host_evidence.host).any(
            |(_, trace)| matches!(&trace.kind, ArtifactKind::Process { identity, .. } if *identity == process.identity),
        );
        let public = PARAMETERS.mail_ports.contains(&port)
            || PARAMETERS.public_ports.contains(&port)
            || host_evidence.serves_web(Some(port));
        if is_attacker_process || public || process.program.ends_with("/sshd") {
            continue;
        }
        let program =
            process.command.split([' ', ':']).next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
        let name = format!("{program}:{port}");

        services.push(ExposedService { port, name, attack });
    }
    services
}

/// The first attack on a mail port of the host.
pub fn find_mail_attack(findings: &Findings, host_evidence: &HostEvidence) -> Option<Rationale> {
    list_attacked_ports(findings, host_evidence)
        .into_iter()
        .find(|(port, _)| PARAMETERS.mail_ports.contains(port))
        .map(|(_, attack)| attack)
}
