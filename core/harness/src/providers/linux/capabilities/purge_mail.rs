use stair_api::Result;
use stair_api::format::{format_count, format_list};

use super::Capability;
use crate::guards::STATE_DIRECTORIES;
use crate::providers::linux::changes::{Change, ChangeContext, reject_change, services};

pub const CAPABILITY: Capability = Capability::from_change(MANIFEST, prepare_change);

const MANIFEST: &str = r#"
summary = "Delete queued mail from senders (Postfix and Exim)"
title = "Purge queued mail from {senders} on {host}"
stages = ["eviction"]
impact = "medium"
achieves = ["mail_purged"]
effects = ["deletes_mail"]
verbs = ["purge", "delete", "flush"]
handled = "purged"
irreversible = true
parameters = [{ name = "senders", kind = "line", list = true, guard = "destroys" }]
command = "postsuper -d ID   # or exim -Mrm ID, for each queued message from {senders}"
manual = """
On {host}, list the queue with `mailq` and keep one message as evidence.
Delete each message from {senders} with `postsuper -d ID` or `exim -Mrm ID`."""
"#;

fn prepare_change(context: &ChangeContext) -> Result<Change> {
    let (senders, services) = (context.get_texts("senders"), services::fetch_services(context)?);
    let mut queue = services.mail;
    queue.retain(|(_, sender)| senders.contains(sender));
    let mut change = Change::from_outcome(format!(
        "{} from {} deleted",
        format_count(queue.len(), "queued message"),
        format_list(&senders)
    ));
    if services.is_mail_incomplete {
        if queue.is_empty() {
            return reject_change("the mail queue could not be listed to its end");
        }
        change.outcome += " from the part of the queue that could be listed";
    }
    if !queue.is_empty() {
        change.outcome += &format!(", with copies kept in {}/{}", STATE_DIRECTORIES[0], context.id);
        change.add_routine("purge", queue.into_iter().map(|(id, _)| id));
    }
    Ok(change)
}
