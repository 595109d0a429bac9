use stair_api::Result;

use super::Capability;
use crate::providers::linux::changes::{Change, ChangeContext};

pub const CAPABILITY: Capability = Capability::from_change(MANIFEST, prepare_change);

const MANIFEST: &str = r#"
summary = "Restart a service, or start it if it is down"
title = "Restart {service} on {host}"
stages = ["restoration"]
impact = "medium"
achieves = ["service_running"]
verbs = ["restart", "start", "bounce", "stop"]
handled = "restarted"
irreversible = true
parameters = [{ name = "service", kind = "name", guard = "alters" }]
command = "systemctl restart -- {service}.service   # without systemd: /etc/init.d/{service} restart"
manual = "On {host}, run `systemctl restart {service}`, and check that it answers."
"#;

fn prepare_change(context: &ChangeContext) -> Result<Change> {
    let service = context.get_text("service");
    let mut change =
        Change { risks_access: service.starts_with("ssh"), ..Change::from_outcome(format!("{service} is running")) };
    change.add_routine("restart", [service]);
    Ok(change)
}
