//! A host's name, clock, addresses, mounts and accounts.

use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, Ipv6Addr};

use jiff::{SignedDuration, Timestamp, ToSpan};
use stair_api::{ErrorKind, Result};

use super::coverage::{Coverage, is_reported_incomplete, is_truncated, list_errors};
use super::{Account, Password, Section};
use crate::providers::linux::transport::ScriptOutput;

pub const MAX_TABLE_BYTES: usize = 32 << 20;
const LOCAL_FILESYSTEMS: [&str; 18] = [
    "ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "jfs", "reiserfs", "bcachefs", "tmpfs", "ramfs", "vfat",
    "exfat", "ntfs", "ntfs3", "fuseblk", "ubifs",
];
const NETWORK_FILESYSTEMS: [&str; 14] = [
    "nfs",
    "nfs4",
    "cifs",
    "smb3",
    "ceph",
    "lustre",
    "gfs2",
    "ocfs2",
    "9p",
    "virtiofs",
    "fuse.glusterfs",
    "fuse.sshfs",
    "fuse.s3fs",
    "fuse.rclone",
];

pub struct SystemInfo {
    pub hostname: String,
    pub now: Timestamp,
    pub booted: Timestamp,
    pub utc_offset_seconds: i32,
    pub time_zone_rule: Option<String>,
    pub addresses: Vec<IpAddr>,
    /// The root, and the other file systems that are on the host itself.
    pub mounts: Vec<String>,
    pub network_mounts: Vec<String>,
    pub mount_table: Vec<Mount>,
    pub accounts: Vec<Account>,
    /// The journal of the files that Stair wrote.
    pub write_journal: String,
    pub coverage: Coverage,
    names: HashMap<u32, String>,
}

/// A line of `/proc/mounts`.
pub struct Mount {
    pub path: String,
    pub filesystem: String,
    pub options: String,
}

impl SystemInfo {
    pub fn from_output(output: &ScriptOutput) -> Result<Self> {
        let unreadable = || ErrorKind::Internal.error("the host's clock and /proc cannot be read; Stair needs Linux");
        let (now, booted, utc_offset_seconds) = parse_clock(&output.get_text("clock")).ok_or_else(unreadable)?;
        let files: [String; 6] = output.get_texts("basics").collect::<Vec<_>>().try_into().map_err(|_| unreadable())?;
        let [ipv4, ipv6, mounts, passwd, backup, groups] = files;
        let accounts =
            parse_accounts(&passwd, &backup, &groups, &output.get_text("shadow"), &output.get_text("locked"));
        let mount_table = parse_mounts(&mounts);
        let select_mounts = |filesystems: &[&str]| -> BTreeSet<String> {
            let selected = mount_table.iter().filter(|mount| filesystems.contains(&mount.filesystem.as_str()));
            selected.map(|mount| mount.path.clone()).collect()
        };
        Ok(Self {
            coverage: check_coverage(output, &passwd, accounts.len()),
            hostname: output.get_text("hostname").trim().into(),
            now,
            booted,
            utc_offset_seconds,
            time_zone_rule: Some(output.get_text("zone").trim().to_owned()).filter(|rule| rule.contains(',')),
            addresses: parse_addresses(&ipv4, &ipv6),
            mounts: select_mounts(&LOCAL_FILESYSTEMS).union(&BTreeSet::from(["/".into()])).cloned().collect(),
            network_mounts: select_mounts(&NETWORK_FILESYSTEMS).into_iter().filter(|path| path != "/").collect(),
            mount_table,
            names: accounts
                .iter()
                .rev()
                .chain(accounts.iter().filter(|account| account.name == "root"))
                .map(|account| (account.uid, account.name.clone()))
                .collect(),
            accounts,
            write_journal: output.get_text("touched"),
        })
    }

    /// The first account with that id, except that one put above root does not get root's files and processes.
    pub fn get_account_name(&self, uid: u32) -> String {
        self.names.get(&uid).cloned().unwrap_or_else(|| uid.to_string())
    }

    pub fn find_account(&self, name: &str) -> Option<&Account> {
        self.accounts.iter().find(|account| account.name == name)
    }
}

/// From `+0200 1700000000.123456789` and `/proc/uptime`. Not every `date` knows nanoseconds.
fn parse_clock(text: &str) -> Option<(Timestamp, Timestamp, i32)> {
    let mut words = text.split_whitespace();
    let offset: i32 = words.next()?.parse().ok().filter(|offset: &i32| (-2400..=2400).contains(offset))?;
    let (seconds, fraction) = words.next()?.split_once('.')?;
    let nanoseconds = fraction.parse().ok().filter(|_| fraction.len() == 9).unwrap_or(0);
    let now = Timestamp::new(seconds.parse().ok()?, nanoseconds).ok()?;
    let uptime = SignedDuration::try_from_secs_f64(words.next()?.parse().ok()?).ok()?;
    Some((now, now.checked_sub(uptime).ok()?, offset / 100 * 3600 + offset % 100 * 60))
}

pub fn parse_addresses(fib_trie: &str, if_inet6: &str) -> Vec<IpAddr> {
    let lines: Vec<&str> = fib_trie.lines().collect();
    let local = lines.array_windows().filter(|[_, kind]| kind.contains("/32 host LOCAL"));
    let ipv4 = local.filter_map(|[leaf, _]| leaf.split_whitespace().last()?.parse().ok());
    let ipv6 = if_inet6.lines().filter_map(|line| u128::from_str_radix(line.get(..32)?, 16).ok().map(Ipv6Addr::from));
    let all = ipv4.chain(ipv6.filter(|address| !address.is_unicast_link_local()).map(IpAddr::V6));
    all.filter(|address| !address.is_loopback()).collect::<BTreeSet<_>>().into_iter().collect()
}

fn parse_mounts(table: &str) -> Vec<Mount> {
    let parse_mount = |line: &str| {
        let [_, path, filesystem, options, ..] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let path = path.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\012", "\n").replace(r"\134", r"\");
        path.starts_with('/').then(|| Mount { path, filesystem: filesystem.into(), options: options.into() })
    };
    table.lines().filter_map(parse_mount).collect()
}

fn check_coverage(output: &ScriptOutput, passwd: &str, account_count: usize) -> Coverage {
    let (mut coverage, all_sections) = (Coverage::default(), <Section as strum::VariantArray>::VARIANTS);
    if is_truncated(output, "basics", MAX_TABLE_BYTES) {
        let clause = format!("a table of addresses, mounts or accounts was cut off at {} MiB", MAX_TABLE_BYTES >> 20);
        coverage.record_gap(all_sections, clause);
    }
    let errors = list_errors(output);
    for path in ["/proc/mounts", "/etc/passwd", "/etc/group"] {
        if errors.iter().any(|error| error.contains(path)) {
            coverage.record_gap(all_sections, format!("{path} could not be read"));
        }
    }
    if is_reported_incomplete(output, "shadow") {
        coverage.record_gap(&[Section::Accounts], "/etc/shadow could not be read");
    }
    // Lines that start with + or - refer to NIS.
    let definitions = passwd.lines().filter(|line| !line.trim().is_empty() && !line.starts_with(['#', '+', '-']));
    if definitions.count() > account_count {
        coverage.record_gap(&[Section::Accounts, Section::Keys], "/etc/passwd has a line that could not be parsed");
    }
    coverage
}

fn split_rows(text: &str) -> impl Iterator<Item = Vec<&str>> {
    text.lines().filter(|line| !line.starts_with('#')).map(|line| line.split(':').collect())
}

fn parse_accounts(passwd: &str, backup: &str, groups: &str, shadow: &str, locked_by_stair: &str) -> Vec<Account> {
    let earlier: BTreeSet<&str> = split_rows(backup).map(|row| row[0]).collect();
    let shadow: HashMap<&str, Vec<&str>> =
        split_rows(shadow).filter(|row| row.len() == 3).map(|row| (row[0], row)).collect();
    let (mut by_id, mut by_member) = (HashMap::new(), HashMap::<&str, Vec<&str>>::new());
    for row in split_rows(groups).filter(|row| row.len() == 4) {
        by_id.entry(row[2]).or_insert(row[0]);
        row[3].split(',').for_each(|member| by_member.entry(member).or_default().push(row[0]));
    }
    let account = |row: Vec<&str>| {
        let [name, password, uid, gid, _, home, shell] = row[..] else { return None };
        let shadowed = shadow.get(name).filter(|_| password == "x");
        let mut hash = shadowed.map_or(password, |row| row[1]);
        // What matters is the password that will be there again once Stair's own lock is lifted.
        if locked_by_stair.contains(&format!("/{name}/disabled-password")) {
            hash = hash.trim_prefix('!');
        }
        let days = shadowed.and_then(|row| row[2].parse::<i32>().ok()).filter(|days| (1..100_000).contains(days));
        let primary = by_id.get(gid).unwrap_or(&gid);
        let others = by_member.get(name).into_iter().flatten().filter(|group| *group != primary);
        Some(Account {
            name: name.into(),
            uid: uid.parse().ok()?,
            groups: [primary].into_iter().chain(others).map(|group| group.to_string()).collect(),
            home: home.into(),
            shell: shell.into(),
            password: match hash {
                "" => Password::Empty,
                _ if hash == "x" || hash.starts_with(['!', '*']) => Password::Locked,
                _ => Password::Set,
            },
            password_changed: days.map(|days| jiff::civil::date(1970, 1, 1) + days.days()),
            in_backup: (!earlier.is_empty()).then(|| earlier.contains(name)),
        })
    };
    split_rows(passwd).filter_map(account).collect()
}
