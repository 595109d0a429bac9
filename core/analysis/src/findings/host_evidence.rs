//! All surveys of one host, merged. An item is scored as it was first seen, before the response disturbed it.
//! A partial survey lacks the context of what it lists, so the first whole survey replaces it.

use std::net::IpAddr;
use std::path::Path;

use foldhash::HashMap;
use indexmap::IndexMap;
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::json;
use stair_state::{IncidentState, SurveyRecord};
use stair_types::EvidenceRef;
use stair_types::facts::survey::{Account, File, PersistenceEntry, Process, Section, Site, Survey};

use crate::graph::{Graph, NodeIndex};

pub struct SurveyedItem<'a, T> {
    pub item: &'a T,
    pub first: &'a SurveyRecord,
    pub last: &'a SurveyRecord,
    /// In the transcript of `first`.
    line: usize,
}

impl<T> SurveyedItem<'_, T> {
    pub fn get_citation(&self) -> EvidenceRef {
        EvidenceRef { sha256: self.first.sha256.clone(), line: self.line as u64 }
    }
}

type SurveyedItems<'a, K, T> = IndexMap<K, SurveyedItem<'a, T>, foldhash::fast::RandomState>;

pub struct HostEvidence<'a> {
    pub host: NodeIndex,
    pub surveys: Vec<&'a SurveyRecord>,
    pub accounts: SurveyedItems<'a, &'a str, Account>,
    /// By path and text.
    pub entries: SurveyedItems<'a, (&'a str, &'a str), PersistenceEntry>,
    /// By path and content, so that a file that changes between surveys is judged again.
    pub files: SurveyedItems<'a, (&'a str, Option<&'a str>), File>,
    pub processes: SurveyedItems<'a, &'a str, Process>,
    /// By the survey's cursor and the path.
    files_by_survey: HashMap<(u64, &'a str), &'a File>,
}

/// The survey as it is kept as evidence: one fact a line, so that findings can point into it.
/// The text of files is left out, because it can hold secrets.
pub fn format_transcript(survey: &Survey) -> String {
    let Survey { accounts, entries, files, processes, .. } = survey;
    let rest = Survey {
        accounts: Vec::new(),
        entries: Vec::new(),
        files: Vec::new(),
        processes: Vec::new(),
        ..survey.clone()
    };
    let lines = std::iter::once(json!({ "host": rest }))
        .chain(accounts.iter().map(|account| json!({ "account": account })))
        .chain(entries.iter().map(|entry| json!({ "entry": entry })))
        .chain(files.iter().map(|file| json!({ "file": File { text: None, ..file.clone() } })))
        .chain(processes.iter().map(|process| json!({ "process": process })));
    lines.map(|line| format!("{line}\n")).collect()
}

fn merge_items<'a, K: std::hash::Hash + Eq, T>(
    sightings: &mut SurveyedItems<'a, K, T>,
    surveyed: &'a SurveyRecord,
    line: &mut usize,
    items: &'a [T],
    key: impl Fn(&'a T) -> K,
) {
    let is_whole = surveyed.survey.has_all_sections();
    for item in items {
        *line += 1;
        let current = || SurveyedItem { item, first: surveyed, last: surveyed, line: *line };
        let seen = sightings.entry(key(item)).or_insert_with(current);
        if is_whole && !seen.first.survey.has_all_sections() {
            *seen = current();
        }
        seen.last = surveyed;
    }
}

impl<'a> HostEvidence<'a> {
    pub fn list_all(ledger: &'a IncidentState, graph: &Graph) -> Vec<Self> {
        let mut hosts: IndexMap<NodeIndex, Self> = IndexMap::new();
        for surveyed in &ledger.surveys {
            let Some(host) = graph.find_host(&surveyed.host) else { continue };
            let survey = &*surveyed.survey;
            let host_evidence = hosts.entry(host).or_insert_with(|| Self {
                host,
                surveys: Vec::new(),
                accounts: IndexMap::default(),
                entries: IndexMap::default(),
                files: IndexMap::default(),
                processes: IndexMap::default(),
                files_by_survey: Default::default(),
            });
            let line = &mut 1;
            merge_items(&mut host_evidence.accounts, surveyed, line, &survey.accounts, |account| &account.name);
            merge_items(&mut host_evidence.entries, surveyed, line, &survey.entries, |entry| {
                (&entry.path, &entry.text)
            });
            merge_items(&mut host_evidence.files, surveyed, line, &survey.files, |file| {
                (&file.path, file.sha256.as_deref())
            });
            merge_items(&mut host_evidence.processes, surveyed, line, &survey.processes, |process| &process.identity);
            host_evidence
                .files_by_survey
                .extend(survey.files.iter().map(|file| ((surveyed.cursor, file.path.as_str()), file)));
            host_evidence.surveys.push(surveyed);
        }
        hosts.into_values().collect()
    }

    pub fn find_by_host(hosts: &[Self], host: Option<NodeIndex>) -> Option<&Self> {
        hosts.iter().find(|host_evidence| Some(host_evidence.host) == host)
    }

    /// The first that saw the whole host, if any did.
    pub fn get_first_survey(&self) -> &'a SurveyRecord {
        self.surveys.iter().find(|surveyed| surveyed.survey.has_all_sections()).unwrap_or(&self.surveys[0])
    }

    /// When the first survey that listed connections was taken.
    pub fn get_first_socket_listing_time(&self) -> Option<Timestamp> {
        let mut surveys = self.surveys.iter().map(|surveyed| &*surveyed.survey);
        let listing = surveys.find(|survey| {
            survey.sections.contains(&Section::Sockets) && !survey.incomplete_sections.contains(&Section::Sockets)
        });
        listing.map(|survey| survey.taken)
    }

    pub fn get_surveyed_file(&self, surveyed: &SurveyRecord, path: &str) -> Option<&'a File> {
        self.files_by_survey.get(&(surveyed.cursor, path)).copied()
    }

    pub fn get_file(&self, path: &str) -> Option<&'a File> {
        self.surveys.iter().find_map(|surveyed| self.get_surveyed_file(surveyed, path))
    }

    pub fn get_home(&self, account: &str) -> Option<&'a str> {
        self.accounts.get(account).map(|seen| seen.item.home.as_str())
    }

    pub fn is_superuser(&self, account: &str) -> bool {
        self.accounts.get(account).is_some_and(|seen| seen.item.uid == 0)
    }

    /// A running service's option, as the first survey found it.
    pub fn get_option(&self, service: &str, name: &str) -> Option<&'a str> {
        self.surveys.iter().find_map(|surveyed| surveyed.survey.services.get(service)?.get(name)).map(String::as_str)
    }

    pub fn get_sites(&self) -> &'a [Site] {
        self.surveys
            .iter()
            .map(|surveyed| surveyed.survey.sites.as_slice())
            .find(|sites| !sites.is_empty())
            .unwrap_or_default()
    }

    pub fn find_site(&self, path: &str) -> Option<&'a Site> {
        self.get_sites().iter().find(|site| site.root.as_deref().is_some_and(|root| Path::new(path).starts_with(root)))
    }

    /// The account that runs a site's scripts. Root only starts the server.
    pub fn is_web_account(&self, name: &str) -> bool {
        name != "root" && self.get_sites().iter().flat_map(|site| &site.accounts).any(|account| account == name)
    }

    pub fn list_web_accounts(&self) -> Vec<&'a String> {
        let accounts = self.get_sites().iter().flat_map(|site| &site.accounts);
        accounts.filter(|account| self.is_web_account(account)).unique().collect()
    }

    /// Whether the file is in a site, and belongs to an account of that site's server.
    pub fn is_owned_by_its_site(&self, file: &File) -> bool {
        self.find_site(&file.path).is_some_and(|site| site.accounts.contains(&file.owner))
    }

    /// An alert that names no port is taken to be about the web server, if there is one.
    pub fn serves_web(&self, port: Option<u16>) -> bool {
        self.get_sites().iter().any(|site| port.is_none_or(|port| site.ports.contains(&port)))
    }

    /// The file that answers a request for `path`, with or without a trailing part that the script reads itself.
    pub fn find_served_file(&self, path: &str) -> Option<&'a File> {
        let roots = self.get_sites().iter().filter_map(|site| site.root.as_deref());
        roots.map(|root| root.trim_end_matches('/')).find_map(|root| {
            let ends = path.match_indices('/').map(|(end, _)| end).skip(1).chain([path.len()]);
            let index = || self.get_file(&format!("{root}{}/index.php", path.trim_end_matches('/')));
            ends.filter_map(|end| self.get_file(&format!("{root}{}", &path[..end]))).next().or_else(index)
        })
    }

    pub fn find_listener(&self, port: u16) -> Option<&'a Process> {
        self.surveys.iter().find_map(|surveyed| {
            let survey = &*surveyed.survey;
            let socket = survey.sockets.iter().find(|socket| socket.peer.is_none() && socket.local.port() == port)?;
            survey.processes.iter().find(|process| socket.pids.contains(&process.pid))
        })
    }

    /// When a survey last showed a connection from one of these addresses.
    pub fn get_last_connection_time(&self, addresses: &[IpAddr]) -> Option<Timestamp> {
        let connected = |survey: &&Survey| {
            survey
                .sockets
                .iter()
                .filter_map(|socket| socket.peer)
                .any(|peer| addresses.contains(&peer.ip().to_canonical()))
        };
        self.surveys.iter().map(|surveyed| &*surveyed.survey).rfind(connected).map(|survey| survey.taken)
    }
}
