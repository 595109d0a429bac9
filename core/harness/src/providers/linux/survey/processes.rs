//! Processes and sockets, read from /proc.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::{IpAddr, SocketAddr};

use jiff::SignedDuration;

use super::coverage::{Coverage, is_truncated, list_errors};
use super::system_info::SystemInfo;
use super::{Process, Section, Socket, split_records};
use crate::providers::linux::transport::ScriptOutput;

/// For one file under `/proc/PID`.
pub const MAX_DETAIL_BYTES: usize = 2 << 20;
/// For the list of open files, and for each table of sockets.
pub const MAX_TABLE_BYTES: usize = 64 << 20;
pub const CAP_DAC_OVERRIDE: u32 = 1;
pub const CAP_SYS_PTRACE: u32 = 19;
const CONTAINER_RUNTIMES: [&str; 5] = ["containerd-shim", "conmon", "lxc-start", "incusd", "systemd-nspawn"];
const KERNEL_THREAD_FLAG: u64 = 0x0020_0000;
const MILLISECONDS_PER_TICK: i64 = 10;
const TCP_LISTEN: &str = "0A";

pub struct ProcessTable {
    /// Without Stair's own.
    pub processes: Vec<Process>,
    pub sockets: Vec<Socket>,
    /// Every process that Stair's shell descends from, the listener that let it in included.
    pub shell_ancestors: BTreeSet<u32>,
    /// Regular files that processes hold open.
    pub open_files: Vec<(u32, String)>,
    /// Real user ids, which tell apart no two accounts that share one.
    pub uids: HashMap<u32, u32>,
    /// The effective capability set of Stair's shell.
    capabilities: u64,
    pub coverage: Coverage,
    /// The processes in a PID namespace other than that of Stair's shell.
    namespaced_pids: BTreeSet<u32>,
}

#[derive(Default)]
struct ProcSymlinks {
    programs: HashMap<u32, String>,
    directories: HashMap<u32, String>,
    namespaces: HashMap<u32, String>,
    socket_holders: HashMap<u64, BTreeSet<u32>>,
    open_files: Vec<(u32, String)>,
}

impl ProcSymlinks {
    fn parse(text: &str) -> Self {
        let mut links = Self::default();
        for record in split_records(text) {
            let Some((link, mut target)) = record.split_once(" -> ") else { continue };
            // BusyBox and older GNU tools put both sides in quotes.
            if link.starts_with(['\'', '`']) {
                target = target.get(1..target.len().saturating_sub(1)).unwrap_or_default();
            }
            let location = link.trim_matches(['\'', '`']).strip_prefix("/proc/").and_then(|rest| rest.split_once('/'));
            let Some((Ok(pid), kind)) = location.map(|(pid, kind)| (pid.parse(), kind)) else { continue };
            let socket = target.strip_prefix("socket:[").and_then(|inode| inode.trim_end_matches(']').parse().ok());
            match (kind, socket) {
                ("exe", _) => drop(links.programs.insert(pid, target.into())),
                ("cwd", _) => drop(links.directories.insert(pid, target.into())),
                ("ns/pid", _) => drop(links.namespaces.insert(pid, target.into())),
                (_, Some(inode)) => drop(links.socket_holders.entry(inode).or_default().insert(pid)),
                _ if target.starts_with('/') && !target.starts_with("/dev/") => {
                    links.open_files.push((pid, target.into()))
                }
                _ => {}
            }
        }
        links
    }
}

impl ProcessTable {
    pub fn from_output(output: &ScriptOutput, system_info: &SystemInfo) -> Self {
        let links = ProcSymlinks::parse(&output.get_text("links"));
        let mut details = ["status", "cmdline", "environ", "loginuid"].map(|name| output.get_texts(name));
        let (mut processes, mut uids) = (BTreeMap::new(), HashMap::new());
        for stat in output.get_texts("stat") {
            let details = details.each_mut().map(|texts| texts.next().unwrap_or_default());
            if let Some((process, uid)) = parse_process(&stat, details, &links, system_info) {
                uids.insert(process.pid, uid);
                processes.insert(process.pid, process);
            }
        }
        let tables = output.get_texts("sockets").enumerate();
        let mut sockets: Vec<Socket> =
            tables.flat_map(|(index, table)| parse_sockets(&table, index < 2, &links)).collect();

        let shell = output.get_text("shell").trim().parse().unwrap_or_default();
        let lineage = |pid: u32| list_ancestors(pid, |pid| processes.get(&pid));
        let listeners: BTreeSet<u32> =
            sockets.iter().filter(|socket| socket.peer.is_none()).flat_map(|socket| socket.pids.clone()).collect();
        let our_ancestors = lineage(shell).collect();
        let mut owned: BTreeSet<u32> = lineage(shell).take_while(|pid| *pid > 1 && !listeners.contains(pid)).collect();
        owned.extend(processes.keys().filter(|pid| lineage(**pid).any(|ancestor| ancestor == shell)));
        sockets.retain(|socket| socket.pids.is_empty() || !socket.pids.iter().all(|pid| owned.contains(pid)));
        let mut process_table = Self {
            processes: processes.into_values().filter(|process| !owned.contains(&process.pid)).collect(),
            sockets,
            shell_ancestors: our_ancestors,
            namespaced_pids: links
                .namespaces
                .iter()
                .filter(|(_, it)| Some(*it) != links.namespaces.get(&shell))
                .map(|(pid, _)| *pid)
                .collect(),
            open_files: links.open_files,
            uids,
            capabilities: u64::from_str_radix(output.get_text("capabilities").trim(), 16).unwrap_or(0),
            coverage: Coverage::default(),
        };
        process_table.coverage = process_table.check_coverage(output, system_info);
        process_table
    }

    pub fn has_capability(&self, capability: u32) -> bool {
        self.capabilities & (1 << capability) != 0
    }

    fn check_coverage(&self, output: &ScriptOutput, system_info: &SystemInfo) -> Coverage {
        let (mut coverage, sections) = (Coverage::default(), [Section::Processes, Section::Sockets]);
        let can_trace = self.has_capability(CAP_SYS_PTRACE);
        // An error for a process that has ended since, or for a kernel thread, hides nothing.
        let concerns_live_process = |error: &String| {
            let pid = error.split_once("/proc/").and_then(|(_, rest)| rest.split('/').next()?.parse().ok());
            pid.is_some_and(|pid| self.find_process(pid).is_some())
        };
        if list_errors(output).iter().any(concerns_live_process) {
            let cause = if can_trace { "access to them is denied" } else { "Stair's shell lacks CAP_SYS_PTRACE" };
            coverage.record_gap(&sections, format!("some processes could not be read, since {cause}"));
        }
        for mount in &system_info.mount_table {
            let mut hidepid_values = mount.options.split(',').filter_map(|option| option.strip_prefix("hidepid="));
            if mount.path == "/proc" && !can_trace && hidepid_values.any(|value| !["0", "off"].contains(&value)) {
                coverage.record_gap(&sections, "hidepid can hide processes, since Stair's shell lacks CAP_SYS_PTRACE");
            }
            let directory = mount.path.strip_prefix("/proc/").and_then(|rest| rest.split('/').next());
            if directory.is_some_and(|name| name.parse::<u32>().is_ok()) {
                coverage.record_gap(&sections, format!("a mount on {} hides a process", mount.path));
            }
        }
        let limits = [
            ("cmdline", MAX_DETAIL_BYTES, "the command line of a process"),
            ("environ", MAX_DETAIL_BYTES, "the environment of a process"),
            ("links", MAX_TABLE_BYTES, "the list of open files"),
            ("sockets", MAX_TABLE_BYTES, "the list of sockets"),
        ];
        for (_, bytes, subject) in limits.into_iter().filter(|(part, bytes, _)| is_truncated(output, part, *bytes)) {
            coverage.record_gap(&sections, format!("{subject} was cut off at {} MiB", bytes >> 20));
        }
        let is_runtime = |it: &Process| CONTAINER_RUNTIMES.iter().any(|name| it.get_program_name().starts_with(name));
        let mut parents =
            self.namespaced_pids.iter().filter_map(|pid| self.find_process(self.find_process(*pid)?.parent));
        if parents.any(is_runtime) {
            coverage.record_gap(
                &[Section::Sockets, Section::Files],
                "the files, logs and sockets inside its containers were not read",
            );
        }
        coverage
    }

    pub fn list_ancestors(&self, pid: u32) -> impl Iterator<Item = u32> {
        list_ancestors(pid, |pid| self.find_process(pid))
    }

    /// A container's user ids are its own. One that an account set up by itself has no runtime above it.
    pub fn is_in_container(&self, process: &Process) -> bool {
        let starter = self.list_ancestors(process.pid).find(|pid| !self.namespaced_pids.contains(pid));
        starter.is_some_and(|pid| pid > 1 && self.uids.get(&pid) != self.uids.get(&process.pid))
    }

    pub fn find_process(&self, pid: u32) -> Option<&Process> {
        self.processes.binary_search_by_key(&pid, |process| process.pid).ok().map(|index| &self.processes[index])
    }
}

/// The process and its ancestors. A host can report a loop.
fn list_ancestors<'a>(pid: u32, find: impl Fn(u32) -> Option<&'a Process>) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(pid), move |pid| Some(find(*pid)?.parent)).take(256)
}

fn parse_process(
    stat: &str,
    details: [String; 4],
    links: &ProcSymlinks,
    system_info: &SystemInfo,
) -> Option<(Process, u32)> {
    let [status, command, environment, login] = details;
    let (pid, rest) = stat.split_once(" (")?;
    let (name, rest) = rest.rsplit_once(") ")?;
    let fields: Vec<&str> = rest.split(' ').collect();
    let (pid, ticks): (u32, i64) = (pid.parse().ok()?, fields.get(19)?.parse().ok()?);
    if fields[0] == "Z" || fields[6].parse::<u64>().ok()? & KERNEL_THREAD_FLAG != 0 {
        return None;
    }
    let uid = status.lines().find_map(|line| line.strip_prefix("Uid:"))?.split_whitespace().next()?.parse().ok()?;
    let variable = |name: &str| environment.split('\0').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
    let client = ["SSH_CONNECTION", "SSH_CLIENT", "REMOTE_ADDR"]
        .iter()
        .find_map(|name| variable(name)?.split(' ').next()?.parse::<IpAddr>().ok());
    // Of two accounts with one id, only the environment tells which logged in.
    let name_of = |uid| match variable("LOGNAME").and_then(|name| system_info.find_account(name)) {
        Some(account) if account.uid == uid => account.name.clone(),
        _ => system_info.get_account_name(uid),
    };
    let login = login.trim().parse().ok().filter(|uid| *uid != u32::MAX).map(name_of);
    let program = links.programs.get(&pid).map_or("", String::as_str);
    let command = command.trim_end_matches(['\0', ' ']).replace('\0', " ");
    let process = Process {
        pid,
        identity: format!("{pid}:{ticks}"),
        parent: fields[1].parse().ok()?,
        account: name_of(uid),
        started: system_info
            .booted
            .checked_add(SignedDuration::from_millis(ticks.checked_mul(MILLISECONDS_PER_TICK)?))
            .ok()?,
        program: program.trim_end_matches(" (deleted)").into(),
        program_deleted: program.ends_with(" (deleted)"),
        command: if command.is_empty() { format!("[{name}]") } else { command },
        directory: links.directories.get(&pid).map_or("", |path| path.trim_end_matches(" (deleted)")).into(),
        client: client.map(|address| address.to_canonical()),
        login: login.or_else(|| variable("SUDO_USER").map(str::to_owned)),
    };
    Some((process, uid))
}

fn parse_sockets(table: &str, is_tcp: bool, links: &ProcSymlinks) -> Vec<Socket> {
    let socket = |line: &str| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        // With no inode, it is only the remains of a closed connection.
        let inode: u64 = fields.get(9)?.parse().ok().filter(|inode| *inode != 0)?;
        let peer = parse_socket_address(fields[2]).filter(|peer| peer.port() != 0);
        let pids = links.socket_holders.get(&inode).into_iter().flatten().copied().collect();
        (peer.is_some() || !is_tcp || fields[3] == TCP_LISTEN).then_some(Socket {
            local: parse_socket_address(fields[1])?,
            peer,
            pids,
        })
    };
    table.lines().filter_map(socket).collect()
}

/// The kernel prints an address as little-endian 32-bit words.
fn parse_socket_address(text: &str) -> Option<SocketAddr> {
    let (address, port) = text.split_once(':')?;
    let mut bytes = hex::decode(address).ok()?;
    bytes.chunks_mut(4).for_each(<[u8]>::reverse);
    let address = match <[u8; 4]>::try_from(bytes.as_slice()) {
        Ok(ipv4) => IpAddr::from(ipv4),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical(),
    };
    Some(SocketAddr::new(address, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_namespace_that_another_account_started_is_a_container() {
        // Process, parent and user: a runtime and its container, a shell that made a namespace, and an orphan in one.
        let table = [(1, 0, 0), (10, 1, 0), (11, 10, 1001), (20, 1, 1001), (21, 20, 1001), (31, 1, 1001)];
        let process = |&(pid, parent, _): &(u32, u32, u32)| {
            let facts = serde_json::json!({
                "pid": pid, "parent": parent, "identity": "", "account": "", "started": "2026-03-02T10:00:00Z",
                "program": "", "program_deleted": false, "command": "", "directory": "",
            });
            serde_json::from_value(facts).unwrap()
        };
        let process_table = ProcessTable {
            processes: table.iter().map(process).collect(),
            uids: table.iter().map(|(pid, _, uid)| (*pid, *uid)).collect(),
            namespaced_pids: [11, 21, 31].into(),
            sockets: Vec::new(),
            shell_ancestors: BTreeSet::new(),
            open_files: Vec::new(),
            capabilities: 0,
            coverage: Coverage::default(),
        };
        let contained = process_table.processes.iter().filter(|process| process_table.is_in_container(process));
        assert_eq!(contained.map(|process| process.pid).collect::<Vec<_>>(), [11]);
    }
}
