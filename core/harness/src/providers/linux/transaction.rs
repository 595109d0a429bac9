//! Applies a prepared change, verifies it, and rolls it back on failure.

use std::time::Duration;

use jiff::Timestamp;
use stair_api::format::format_list;
use stair_api::{ActionStatus, Effect, Error, ErrorKind, Result, string_enum};
use stair_types::schema::FailureCause;

use super::changes::peer_probe::PeerProbeResult;
use super::changes::{Change, Operation};
use super::identity::HostIdentity;
use super::probes::{self, ServiceHealth};
use super::transport::{HostConnection, Script, ScriptOutput};
use crate::ExecutionResult;
use crate::quoting::escape_unprintable;

/// A rule that could lock Stair out lasts only this long until a new login has confirmed it.
const CONFIRM_TIMEOUT_SECONDS: u64 = 90;
/// A service is probed this many times before it counts as broken.
const HEALTH_CHECK_ATTEMPTS: u32 = 3;
const HEALTH_CHECK_INTERVAL: Duration = Duration::from_millis(700);

string_enum!(
    /// How far a change got, by the host's own record.
    Progress { Absent, Begun, Applied, Undone }
);

fn parse_progress(output: &ScriptOutput) -> Option<Progress> {
    output.get_text("state").trim().parse().ok()
}

/// The notes that the host's routines printed, each after "; ".
fn format_notes(output: &ScriptOutput) -> String {
    output.get_texts("note").map(|note| format!("; {}", escape_unprintable(note.trim()))).collect()
}

pub struct Transaction<'a> {
    pub link: &'a HostConnection,
    pub change: &'a Change,
    pub expires: Option<Timestamp>,
    /// The connection to the host that runs the change's peer probe.
    pub peer_link: Option<&'a HostConnection>,
}

impl Transaction<'_> {
    fn get_remaining_seconds(&self) -> Option<u64> {
        self.expires.map(|expires| expires.duration_since(Timestamp::now()).as_secs_f64().ceil().max(1.0) as u64)
    }

    fn build_resume_script(&self) -> Script {
        Script::from_call("resume_change", [&self.change.id])
    }

    /// How far the change got. Fails unless the link reaches the machine that the change was made on.
    fn fetch_verified_progress(&self) -> Result<Progress> {
        let output = self.link.run_checked(self.build_resume_script().add_bare_call("describe_identity"))?;
        let progress = parse_progress(&output).ok_or_else(|| output.to_error())?;
        if self.link.is_workspace() || !output.get_text("adopted").is_empty() {
            return Ok(progress);
        }
        let (host, id, has_record) = (&self.link.name, &self.change.id, progress != Progress::Absent);
        match &self.change.host_identity {
            Some(expected) => expected.verify(&HostIdentity::parse(&output), host, id, has_record)?,
            // The id is random, so its record or its rule is evidence of the machine.
            None if has_record || self.is_rule_loaded()? => {}
            None => {
                return Err(ErrorKind::NotFound.error(format!(
                    "{host} has no record of {id}, so it may not be the machine that was changed; \
                     check its `target` in stair.toml, and whether it was rebuilt"
                )));
            }
        }
        Ok(progress)
    }

    fn is_rule_loaded(&self) -> Result<bool> {
        let Some(firewall) = self.change.find_firewall() else { return Ok(false) };
        let mut script = Script::default();
        firewall.add_call(&mut script, "check");
        Ok(self.link.run_script(&script)?.get_status() == 0)
    }

    /// One request applies the change and checks it.
    pub fn apply(&self) -> ExecutionResult {
        let change = self.change;
        if change.operations.is_empty() {
            return self.reconcile();
        }
        let mut script = Script::from_call("begin_change", [&change.id]);
        script.set_size_limit(64 << 20);
        for (index, operation) in change.operations.iter().enumerate() {
            script.add_call("operation", [index.to_string()]);
            match operation {
                Operation::Rewrite(rewrite) => rewrite.apply(&mut script),
                Operation::Firewall(firewall) if change.risks_access => {
                    firewall.add_load_call(&mut script, Some(CONFIRM_TIMEOUT_SECONDS))
                }
                Operation::Firewall(firewall) => firewall.add_load_call(&mut script, self.get_remaining_seconds()),
                Operation::Routine { name, arguments, secret } => {
                    script.add_call(&format!("{name}_apply"), arguments.iter().chain(secret));
                }
            }
        }
        change.reloads.iter().for_each(|reload| _ = script.add_bare_call(reload));
        self.add_checks(script.add_call("mark_change", ["applied"]).add_bare_call("tell_state"));
        match self.link.run_script(&script) {
            Ok(output) if parse_progress(&output) == Some(Progress::Applied) => {
                self.verify_change(&output).unwrap_or_else(|error| self.build_unknown_report(error))
            }
            Ok(output) => self.roll_back(ActionStatus::Failed, Effect::Ineffective, &output.to_error().message),
            // The connection broke, and the host's record holds the progress.
            Err(_) => self.reconcile(),
        }
    }

    /// Queries the host, and leaves the change either verified or rolled back. It never applies anything a second time.
    pub fn reconcile(&self) -> ExecutionResult {
        if self.change.operations.is_empty() {
            return ExecutionResult::new(
                ActionStatus::Succeeded,
                Some(Effect::Effective),
                escape_unprintable(&self.change.outcome),
            );
        }
        self.query_state().unwrap_or_else(|error| self.build_unknown_report(error))
    }

    fn query_state(&self) -> Result<ExecutionResult> {
        self.fetch_verified_progress()?;
        let mut script = Script::from_call("resume_change", [&self.change.id, "fence"]);
        self.add_checks(script.add_bare_call("stop_unless_applied"));
        let output = self.link.run_script(&script)?;
        Ok(match parse_progress(&output).ok_or_else(|| output.to_error())? {
            Progress::Applied => self.verify_change(&output)?,
            Progress::Begun if self.change.irreversible => ExecutionResult::new(
                ActionStatus::Unknown,
                None,
                "it was interrupted on the host, and may have taken effect in part",
            ),
            Progress::Begun => {
                let report = self.roll_back(ActionStatus::Failed, Effect::Ineffective, "it was interrupted");
                ExecutionResult { effect: None, cause: Some(FailureCause::Interrupted), ..report }
            }
            Progress::Absent | Progress::Undone => {
                ExecutionResult::from_interruption(", and nothing of it is in effect")
            }
        })
    }

    fn needs_confirmation(&self) -> bool {
        self.change.risks_access && self.change.find_firewall().is_some()
    }

    fn build_unknown_report(&self, error: Error) -> ExecutionResult {
        let mut result = format!("it is not known whether the change took effect: {error}");
        if self.needs_confirmation() {
            result += &format!("; an unconfirmed rule lifts itself within {CONFIRM_TIMEOUT_SECONDS} seconds");
        }
        ExecutionResult {
            unreachable: error.kind == ErrorKind::Unreachable,
            ..ExecutionResult::new(ActionStatus::Unknown, None, result)
        }
    }

    fn add_checks(&self, script: &mut Script) {
        for (index, operation) in self.change.operations.iter().enumerate() {
            script.add_call("operation", [index.to_string()]);
            match operation {
                Operation::Rewrite(rewrite) => _ = script.add_call("rewrite_check", [&rewrite.path]),
                Operation::Firewall(firewall) => firewall.add_call(script, "check"),
                Operation::Routine { name, arguments, .. } => _ = script.add_call(&format!("{name}_check"), arguments),
            }
        }
        for (function, arguments) in self.change.checks.iter().filter_map(|words| words.split_first()) {
            script.add_call(function, arguments);
        }
        probes::add_probes(script, self.link);
    }

    /// Keeps an applied change, given the `output` of its checks, if it has its effect and does no harm.
    fn verify_change(&self, output: &ScriptOutput) -> Result<ExecutionResult> {
        let change = self.change;
        if output.get_status() != 0 {
            return Ok(self.roll_back(ActionStatus::Failed, Effect::Ineffective, &output.get_error_message()));
        }
        let health = self.wait_for_stable_health(output)?;
        let broken = health.list_regressions(&change.health_before);
        let lockout = if change.risks_access && broken.is_empty() {
            // Twice, so that one dropped connection is not taken for a lock-out.
            self.link.verify_new_login().or_else(|_| self.link.verify_new_login()).err()
        } else {
            None
        };
        let mut harm = match &lockout {
            Some(error) => Some(format!("it shut Stair out ({error})")),
            None => (!broken.is_empty()).then(|| format!("it broke {}", format_list(&broken))),
        };
        let mut outcome = escape_unprintable(&change.outcome) + &format_notes(output);
        match change.witness.as_ref().zip(self.peer_link).and_then(|(witness, link)| witness.probe_port(link)) {
            Some(PeerProbeResult::Confirmed(seen)) => outcome += &format!("; {seen}"),
            Some(PeerProbeResult::UnexpectedlyBlocked(seen)) => harm = harm.or(Some(seen)),
            Some(PeerProbeResult::UnexpectedlyAllowed(seen)) => {
                return Ok(self.roll_back(ActionStatus::Failed, Effect::Ineffective, &seen));
            }
            None => {}
        }
        match harm {
            Some(harm) if change.irreversible => Ok(ExecutionResult::new(
                ActionStatus::Succeeded,
                Some(Effect::HighRisk),
                format!("{outcome}, but {harm} and cannot be undone"),
            )),
            Some(harm) if lockout.is_some() => Ok(self.roll_back_lockout(&harm)),
            Some(harm) => Ok(self.roll_back(ActionStatus::Reverted, Effect::HighRisk, &harm)),
            None => {
                if self.needs_confirmation() {
                    let renewal = self.renew_expiry()?;
                    let notes = renewal.get_texts("note").map(|note| escape_unprintable(note.trim()));
                    let new_notes: Vec<String> = notes.filter(|note| !outcome.contains(note)).collect();
                    outcome.extend(new_notes.iter().map(|note| format!("; {note}")));
                }
                let services = match health.list_responding()[..] {
                    [] => String::new(),
                    [only] => format!("; {only} answers"),
                    ref several => format!("; {} answer", format_list(several)),
                };
                Ok(ExecutionResult::new(ActionStatus::Succeeded, Some(Effect::Effective), outcome + &services))
            }
        }
    }

    fn wait_for_stable_health(&self, output: &ScriptOutput) -> Result<ServiceHealth> {
        let mut health = ServiceHealth::from_output(self.link, output);
        for _ in 1..HEALTH_CHECK_ATTEMPTS {
            if !health.list_regressions(&self.change.health_before).is_empty() {
                std::thread::sleep(HEALTH_CHECK_INTERVAL);
                health = probes::probe_services(self.link)?;
            }
        }
        Ok(health)
    }

    /// If logins fail without the change too, it was not the cause, and must not be remembered as one.
    fn roll_back_lockout(&self, harm: &str) -> ExecutionResult {
        let report = self.roll_back(ActionStatus::Reverted, Effect::HighRisk, harm);
        match (report.status == ActionStatus::Reverted).then(|| self.link.verify_new_login()) {
            Some(Err(error)) => ExecutionResult {
                unreachable: true,
                ..ExecutionResult::from_interruption(&format!(" and taken back: {error}"))
            },
            _ => report,
        }
    }

    /// Gives a firewall rule the time that is left until `expires`.
    pub fn renew_expiry(&self) -> Result<ScriptOutput> {
        let firewall =
            self.change.find_firewall().ok_or_else(|| ErrorKind::Invalid.error("this change has no expiry"))?;
        self.fetch_verified_progress()?;
        let mut script = self.build_resume_script();
        script.add_bare_call("stop_unless_applied");
        firewall.add_load_call(&mut script, self.get_remaining_seconds());
        firewall.add_call(&mut script, "check");
        let output = self.link.run_checked(&script)?;
        match parse_progress(&output) {
            Some(Progress::Applied) => Ok(output),
            _ => Err(ErrorKind::Stale.error("the change is no longer on the host")),
        }
    }

    fn roll_back(&self, status: ActionStatus, effect: Effect, cause: &str) -> ExecutionResult {
        match self.revert_operations(true) {
            Ok(_) if self.change.irreversible => ExecutionResult::new(status, Some(effect), cause),
            Ok(_) if status == ActionStatus::Reverted => {
                ExecutionResult::new(status, Some(effect), format!("{cause}, so it was taken back"))
            }
            Ok(notes) if notes.is_empty() => {
                ExecutionResult::new(status, Some(effect), format!("{cause}; the host is as it was"))
            }
            Ok(notes) => ExecutionResult::new(status, Some(effect), format!("{cause}{notes}")),
            Err(error) => ExecutionResult {
                unreachable: error.kind == ErrorKind::Unreachable,
                ..ExecutionResult::new(
                    ActionStatus::Unknown,
                    Some(Effect::HighRisk),
                    format!("{cause}, and taking it back failed: {error}"),
                )
            },
        }
    }

    pub fn undo(&self) -> Result<String> {
        if self.change.operations.is_empty() {
            return Ok("it had changed nothing".into());
        }
        if self.change.irreversible {
            return Err(ErrorKind::Invalid.error("this change cannot be undone"));
        }
        Ok(format!("the change is gone from the host{}", self.revert_operations(false)?))
    }

    /// Returns the host's notes. All edits are computed before any is written, so one conflict stops the whole undo.
    fn revert_operations(&self, may_be_absent: bool) -> Result<String> {
        let change = self.change;
        let progress = self.fetch_verified_progress()?;
        let needs_record = |operation: &Operation| match operation {
            Operation::Routine { name, .. } => !["own", "disconnect"].contains(&name.as_str()),
            other => matches!(other, Operation::Rewrite(_)),
        };
        match progress {
            Progress::Undone => return Ok(String::new()),
            Progress::Absent if may_be_absent => return Ok(String::new()),
            Progress::Absent if change.operations.iter().any(needs_record) => {
                return Err(
                    ErrorKind::NotFound.error(format!("the host has no record of {}; was it rebuilt?", change.id))
                );
            }
            _ => {}
        }
        let mut script = self.build_resume_script();
        script.add_bare_call("begin_undo");
        for (index, operation) in change.operations.iter().enumerate().rev() {
            let index_argument = [index.to_string()];
            match operation {
                Operation::Rewrite(rewrite) => {
                    let mut backup_script = self.build_resume_script();
                    backup_script.add_call("operation", index_argument);
                    rewrite.undo(self.link, backup_script, script.add_call("operation", [format!("{index}.undo")]))?;
                }
                Operation::Firewall(firewall) => firewall.add_call(&mut script, "undo"),
                Operation::Routine { name, arguments, .. } => {
                    script.add_call("operation", index_argument).add_call(&format!("{name}_undo"), arguments);
                }
            }
        }
        script.add_bare_call("restore_attributes");
        // A change that stopped before its services reloaded needs no successful reload.
        for reload in &change.reloads {
            if progress == Progress::Begun {
                script.add_call("try_to", [reload])
            } else {
                script.add_bare_call(reload)
            };
        }
        let output = self.link.run_checked(script.add_call("mark_change", ["undone"]))?;
        Ok(format_notes(&output))
    }
}
