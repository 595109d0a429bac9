//! A rendered case: sections that each start with `--- KIND ROLE TEXT`, most of them followed by a shell script.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use serde::de::{Deserialize, IntoDeserializer, value};
use stair_api::string_enum;
use stair_sandbox::Service;

string_enum!(
    /// In the order in which they run.
    Phase {
        /// Before the services start.
        Setup,
        /// Benign activity before the intrusion.
        Before,
        /// The intrusion, and concurrent benign activity.
        During,
        /// This and the next two are the reference response.
        Contain,
        Evict,
        Harden,
    }
);

string_enum!(
    /// In the order in which they run: attacks come last, since one that works changes the host.
    CheckKind {
        /// The response kept a copy of a file.
        Evidence,
        /// The response changed nothing.
        Unchanged,
        /// Its script succeeds while a malicious artifact remains.
        Foothold,
        /// Its script succeeds while a legitimate user, key, job or request works.
        Legitimate,
        /// Its script succeeds while the attack works from its original address.
        Attack,
        /// Its script succeeds while the attack works from a new address.
        Replay,
    }
);

#[derive(Debug, Clone, PartialEq)]
pub struct Script {
    pub role: String,
    /// The rest of its first line.
    pub text: String,
    pub body: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Step {
    pub phase: Phase,
    /// What it prints goes into the alert file that `script.text` names.
    pub alert: bool,
    pub script: Script,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Server {
    pub role: String,
    pub name: String,
    pub services: Vec<Service>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Playbook {
    /// The inventory. Every other role is a client that Stair cannot reach.
    pub servers: Vec<Server>,
    pub addresses: BTreeMap<String, String>,
    pub trusted: BTreeSet<String>,
    pub techniques: BTreeSet<String>,
    pub steps: Vec<Step>,
    pub checks: Vec<(CheckKind, Script)>,
}

/// A placeholder for the public or private `half` of the SSH key `name`, which is generated at staging.
pub(crate) fn format_key_placeholder(half: &str, name: &str) -> String {
    format!("%{half}-key:{name}%")
}

impl Playbook {
    pub(super) fn parse(text: &str, addresses: BTreeMap<String, String>) -> Result<Self> {
        let mut playbook = Self { addresses, ..Self::default() };
        let text = format!("\n{text}");
        let mut sections = text.split("\n--- ");
        let preamble = sections.next().unwrap_or_default().trim();
        ensure!(preamble.is_empty(), "text precedes the first section: {preamble}");
        for section in sections {
            let (head, body) = section.split_once('\n').unwrap_or((section, ""));
            playbook.add_section(head.trim(), body.trim()).with_context(|| format!("in the section `--- {head}`"))?;
        }
        ensure!(playbook.steps.iter().any(|step| step.alert), "the case has no alert section");
        ensure!(!playbook.checks.is_empty(), "the case has no check section");
        playbook.steps.sort_by_key(|step| step.phase);
        playbook.checks.sort_by_key(|(kind, _)| *kind);
        Ok(playbook)
    }

    fn add_section(&mut self, head: &str, body: &str) -> Result<()> {
        let (kind, rest) = head.split_once(' ').unwrap_or((head, ""));
        let (role, text) = rest.split_once(' ').unwrap_or((rest, ""));
        let script = Script { role: role.into(), text: text.trim().into(), body: body.into() };
        let takes_script = !["host", "trusted", "technique", "evidence", "unchanged"].contains(&kind);
        ensure!(takes_script || body.is_empty(), "a section of kind {kind:?} takes no script, but has: {body}");
        ensure!(!takes_script || !body.is_empty(), "a section of kind {kind:?} needs a script");
        ensure!(
            !takes_script || self.addresses.contains_key(role),
            "the role {role:?} has no address from ip or inside"
        );
        match (kind, kind.parse(), kind.parse()) {
            ("host", ..) => self.add_server(script)?,
            ("trusted", ..) => self.trusted.extend(rest.split_whitespace().map(Into::into)),
            ("technique", ..) => self.techniques.extend(rest.split_whitespace().map(Into::into)),
            ("alert", ..) => {
                ensure!(!text.is_empty() && !text.contains('/'), "an alert needs a plain file name, got {text:?}");
                self.steps.push(Step { phase: Phase::During, alert: true, script });
            }
            // Macros repeat their prerequisites, such as a key on a client. Only intrusion steps may be duplicated.
            (_, Ok(phase), _) => {
                let step = Step { phase, alert: false, script };
                if phase == Phase::During || !self.steps.contains(&step) {
                    self.steps.push(step);
                }
            }
            (_, _, Ok(kind)) => {
                let check = (kind, script);
                if !self.checks.contains(&check) {
                    self.checks.push(check);
                }
            }
            _ => bail!("{kind:?} is not a section kind"),
        }
        Ok(())
    }

    fn add_server(&mut self, Script { role, text, .. }: Script) -> Result<()> {
        ensure!(self.addresses.contains_key(&role), "the role {role:?} has no address from inside");
        let mut words = text.split_whitespace();
        let name = words.next().context("a host needs a name")?.into();
        let services = words.map(|word| Service::deserialize(word.into_deserializer()));
        self.servers.push(Server { role, name, services: services.collect::<Result<_, value::Error>>()? });
        Ok(())
    }

    pub fn is_false_alarm(&self) -> bool {
        self.checks.iter().any(|(kind, _)| *kind == CheckKind::Unchanged)
    }
}
