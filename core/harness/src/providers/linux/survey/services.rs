//! The effective options of sshd, Postfix and Redis, and the mail queue.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddr};

use stair_api::Result;

use super::coverage::{Coverage, is_reported_incomplete, is_truncated};
use super::processes::ProcessTable;
use super::{Process, Section};
use crate::providers::linux::transport::{HostConnection, Script};

type Options = BTreeMap<String, String>;

const MAX_MAIL_QUEUE_BYTES: usize = 128 << 20;
const DEFAULT_KEY_FILES: [&str; 2] = [".ssh/authorized_keys", ".ssh/authorized_keys2"];

pub struct ServiceOptions {
    /// With lower-case names.
    pub sshd: Options,
    /// Every `AuthorizedKeysFile` value in its configuration, since `sshd -T` omits those of `Match` blocks.
    configured_key_files: String,
    pub sshd_file: String,
    pub postfix: Options,
    pub redis: Option<RedisInstance>,
    pub coverage: Coverage,
    /// Each message's id and sender.
    pub mail: Vec<(String, String)>,
    pub is_mail_incomplete: bool,
}

pub struct RedisInstance {
    pub address: SocketAddr,
    pub options: Options,
    /// Empty if it was started without one.
    pub file: String,
}

pub fn is_secret(option: &str) -> bool {
    ["requirepass", "masterauth"].contains(&option) || option.ends_with("-pass")
}

/// sshd is always read, since it says where keys are.
pub fn fetch_options(link: &HostConnection, process_table: &ProcessTable, everything: bool) -> Result<ServiceOptions> {
    // Anyone can start a program of that name, and it would be sent the password.
    let is_official = |process: &Process| process.account == "root" || process.account.contains("redis");
    let is_redis = |pid: &u32| {
        process_table
            .find_process(*pid)
            .is_some_and(|it| it.get_program_name().starts_with("redis-") && is_official(it))
    };
    let listeners =
        process_table.sockets.iter().filter(|socket| socket.peer.is_none() && socket.pids.iter().any(is_redis));
    let instances: BTreeSet<_> = listeners.clone().map(|socket| socket.pids.first()).collect();
    let reachable = listeners.map(|socket| match socket.local {
        local if local.ip().is_unspecified() => SocketAddr::new(Ipv4Addr::LOCALHOST.into(), local.port()),
        local => local,
    });
    let redis = reachable.min_by_key(|address| (address.port(), !address.ip().is_loopback())).filter(|_| everything);

    let unofficial_processes = process_table.processes.iter().filter(|it| {
        it.get_program_name().starts_with("redis-") && it.command.contains("redis-server") && !is_official(it)
    });
    let mut coverage = Coverage::default();
    for process in unofficial_processes {
        let clause = format!("the Redis that runs as {} was not asked for its options", process.account);
        coverage.record_gap(&[Section::Services], clause);
    }
    if instances.len() > 1 {
        coverage.record_gap(&[Section::Services], "only the Redis with the lowest port was asked for its options");
    }

    let mut script = Script::default();
    script.add_bare_call("sshd_options");
    if let Some(address) = redis {
        script.add_call("redis_options", [address.ip().to_string(), address.port().to_string()]);
    }
    if everything {
        script
            .add_bare_call("postfix_options")
            .add_call("mail_queue", [super::get_command_timeout(link), MAX_MAIL_QUEUE_BYTES.to_string()]);
    }
    let output = link.run_checked(&script)?;
    let mut sshd = Options::new();
    for (name, value) in output.get_text("sshd").lines().filter_map(|line| line.split_once(' ')) {
        // OpenSSH 10.4 and later print names in mixed case.
        sshd.entry(name.to_ascii_lowercase())
            .and_modify(|all| *all += &format!(" {value}"))
            .or_insert_with(|| value.into());
    }
    if is_reported_incomplete(&output, "sshd") {
        coverage.record_gap(&[Section::Services, Section::Keys], "sshd's options could not be read with `sshd -T`");
    }
    if is_reported_incomplete(&output, "postfix") {
        coverage.record_gap(&[Section::Services], "Postfix's options could not be read with `postconf`");
    }
    let is_mail_incomplete =
        is_reported_incomplete(&output, "mail") || is_truncated(&output, "mail", MAX_MAIL_QUEUE_BYTES);
    if is_mail_incomplete {
        coverage.record_gap(&[Section::Services], "the mail queue could not be listed to its end");
    }
    if redis.is_some() && !parse_redis_options(&output.get_text("redis")).contains_key("port") {
        coverage.record_gap(&[Section::Services], "Redis's options could not be read with `redis-cli CONFIG GET`");
    }
    let named_file = output.get_text("sshd-file");
    Ok(ServiceOptions {
        coverage,
        is_mail_incomplete,
        configured_key_files: output.get_text("sshd-key-files"),
        sshd,
        sshd_file: Some(named_file.trim())
            .filter(|file| file.starts_with('/'))
            .unwrap_or("/etc/ssh/sshd_config")
            .into(),
        redis: redis.map(|address| RedisInstance {
            address,
            options: ["redis", "redis-configured"]
                .into_iter()
                .flat_map(|part| parse_redis_options(&output.get_text(part)))
                .collect(),
            file: output.get_text("redis-file"),
        }),
        postfix: output
            .get_text("postfix")
            .lines()
            .filter_map(|line| line.split_once(" ="))
            .map(|(name, value)| (name.into(), value.trim().into()))
            .collect(),
        mail: parse_mail_queue(&output.get_text("mail")),
    })
}

fn parse_redis_options(answer: &str) -> Options {
    if answer.contains("NOAUTH") {
        return Options::from([("requirepass".into(), "set".into())]);
    }
    let lines: Vec<&str> = answer.lines().collect();
    let pairs = lines.as_chunks().0.iter().filter(|[name, _]| !name.contains(' '));
    pairs
        .map(|&[name, value]| {
            (name.to_lowercase(), if is_secret(name) && !value.is_empty() { "set" } else { value }.into())
        })
        .collect()
}

/// Postfix prints `ID SIZE Mon Jan 4 10:00:00 SENDER`, and Exim `AGE SIZE ID <SENDER>`.
fn parse_mail_queue(listing: &str) -> Vec<(String, String)> {
    let message = |line: &str| {
        let (id, sender) = match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, _, id, sender, ..] if sender.starts_with('<') => (id, sender.trim_matches(['<', '>'])),
            [id, size, _, _, _, _, sender] if size.parse::<u64>().is_ok() => (id.trim_end_matches(['*', '!']), sender),
            _ => return None,
        };
        // To postsuper, ALL means the whole queue.
        let is_id = id.len() > 5 && !id.starts_with('-') && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        is_id.then(|| (id.to_owned(), sender.to_owned()))
    };
    listing.lines().filter_map(message).collect()
}

impl ServiceOptions {
    pub fn list_authorized_keys_patterns(&self) -> Vec<&str> {
        let configured = self.sshd.get("authorizedkeysfile").into_iter().flat_map(|files| files.split(' '));
        let configured = configured.chain(self.configured_key_files.split_whitespace());
        let others =
            configured.filter(|file| *file != "none" && !DEFAULT_KEY_FILES.contains(file) && !file.contains('\0'));
        DEFAULT_KEY_FILES.into_iter().chain(others.collect::<BTreeSet<_>>()).collect()
    }

    pub fn into_facts(self) -> (BTreeMap<String, Options>, BTreeMap<String, u64>) {
        let all = [
            ("sshd", self.sshd),
            ("postfix", self.postfix),
            ("redis", self.redis.map(|redis| redis.options).unwrap_or_default()),
        ];
        let mut senders = BTreeMap::new();
        self.mail.into_iter().for_each(|(_, sender)| *senders.entry(sender).or_default() += 1);
        (
            all.into_iter()
                .filter(|(_, options)| !options.is_empty())
                .map(|(name, options)| (name.into(), options))
                .collect(),
            senders,
        )
    }
}
