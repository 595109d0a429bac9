//! Reads the configuration of nginx and Apache, wherever the running servers keep it, and writes rules for them.

pub mod apache;
pub mod nginx;

use std::collections::BTreeSet;

use stair_api::Result;
use stair_api::format::truncate_chars;

use super::transport::{HostConnection, Script};
use crate::quoting::escape_unprintable;
use stair_types::facts::survey::{Process, Site};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Software {
    Nginx,
    Apache,
}

impl Software {
    pub fn get_name(self) -> &'static str {
        match self {
            Self::Nginx => "nginx",
            Self::Apache => "apache",
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct ListenAddress {
    /// One that the host can reach it at.
    pub address: String,
    pub port: u16,
    pub tls: bool,
    /// It takes plain HTTP or HTTPS, and not only what a load balancer wraps.
    pub direct: bool,
}

impl ListenAddress {
    /// From `80`, `*:80`, `10.0.0.1`, `10.0.0.1:80` or `[::]:80`.
    fn parse(text: &str, tls: bool) -> Option<Self> {
        let (address, port) = match text.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
            Some((address, port)) => (address, port.parse().ok()?),
            None => text.parse().map_or((text, 80), |port| ("*", port)),
        };
        let address = match address.trim_matches(['[', ']']) {
            "*" | "0.0.0.0" | "_default_" => "127.0.0.1",
            "::" => "::1",
            address => address,
        };
        Some(Self { address: address.into(), port, tls, direct: true })
    }
}

/// A directory that is served under a URL prefix.
#[derive(Debug, Clone, PartialEq)]
pub struct UrlMapping {
    pub prefix: String,
    pub directory: String,
    /// The directory before its symbolic links were resolved.
    pub configured_directory: String,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct VirtualHost {
    pub name: Option<String>,
    pub listens: Vec<ListenAddress>,
    /// The site's root comes first.
    pub mounts: Vec<UrlMapping>,
    pub upstreams: Vec<String>,
    /// For nginx, the file of its `server` block, and the text of that file up to and with the opening brace.
    pub opening: Option<(String, String)>,
}

#[derive(Debug, Clone)]
pub struct WebServer {
    pub software: Software,
    pub main_file: String,
    pub user: Option<String>,
    pub hosts: Vec<VirtualHost>,
    pub access_logs: Vec<String>,
}

#[derive(Debug, Default)]
pub struct WebServers {
    pub servers: Vec<WebServer>,
    pub problems: Vec<String>,
}

impl WebServers {
    pub fn discover(link: &HostConnection) -> Result<Self> {
        let expected = link.host.services.values().any(|url| url.0.scheme() != "tcp");
        let output = link.run_checked(&Script::from_call("web_configuration", expected.then_some("expected")))?;
        let problem = |text: String| {
            format!("a web server rejects its configuration: {}", truncate_chars(&escape_unprintable(text.trim()), 300))
        };
        let mut servers = Vec::from_iter(nginx::parse_configuration(&output.get_text("nginx")));
        servers.extend(apache::read_configuration(link, &output.get_text("apache"))?);

        // Deployments switch a symbolic link, and files are known by their real paths.
        let mut paths: Vec<&mut String> = Vec::new();
        for server in &mut servers {
            paths.extend(&mut server.access_logs);
            paths.extend(server.hosts.iter_mut().flat_map(|host| &mut host.mounts).map(|mount| &mut mount.directory));
        }
        if !paths.is_empty() {
            let resolved =
                link.run_checked(&Script::from_call("resolve_paths", paths.iter().map(|path| path.replace('\0', ""))))?;
            for (path, real) in
                paths.into_iter().zip(resolved.get_texts("resolved")).filter(|(_, real)| !real.is_empty())
            {
                *path = real;
            }
        }
        Ok(Self { servers, problems: output.get_texts("problem").map(problem).collect() })
    }

    pub fn list_mappings(&self) -> impl Iterator<Item = &UrlMapping> {
        self.servers.iter().flat_map(|server| &server.hosts).flat_map(|host| &host.mounts)
    }

    pub fn list_directories(&self) -> Vec<String> {
        self.list_mappings().map(|mount| mount.directory.clone()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn list_access_logs(&self) -> Vec<String> {
        self.servers.iter().flat_map(|server| server.access_logs.clone()).collect()
    }

    pub fn list_sites(&self, processes: &[Process]) -> Vec<Site> {
        let serves = |process: &&Process| {
            let name = process.get_program_name();
            process.account != "root"
                && (["nginx", "apache2", "httpd", "fcgiwrap"].contains(&name) || name.starts_with("php-"))
        };
        let workers: BTreeSet<&String> = processes.iter().filter(serves).map(|process| &process.account).collect();
        let mut sites = Vec::new();
        for server in &self.servers {
            let accounts: BTreeSet<String> = workers.iter().copied().chain(&server.user).cloned().collect();
            sites.extend(server.hosts.iter().map(|host| Site {
                server: server.software.get_name().into(),
                ports: host.listens.iter().map(|listen| listen.port).collect::<BTreeSet<_>>().into_iter().collect(),
                root: host.mounts.first().filter(|mount| mount.prefix.is_empty()).map(|mount| mount.directory.clone()),
                accounts: accounts.iter().cloned().collect(),
                upstreams: host.upstreams.clone(),
            }));
        }
        sites
    }
}

/// The `host:port` of a proxy's target, unless it is a local socket or a variable.
fn parse_upstream(target: &str) -> Option<String> {
    let (scheme, rest) = target.split_once("://").unwrap_or(("http", target));
    let authority = rest.split('/').next().filter(|_| !target.contains("unix:") && !rest.starts_with('$'))?;
    let authority = authority.split('$').next().filter(|authority| !authority.is_empty())?;
    let has_port = authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    Some(if has_port { authority.into() } else { format!("{authority}:{}", if scheme == "https" { 443 } else { 80 }) })
}

/// The fixed part of a directory such as `/srv/$host/public`.
fn parse_mapping(prefix: &str, directory: &str) -> Option<UrlMapping> {
    let fixed = directory
        .split_once('$')
        .map_or(directory, |(fixed, _)| fixed.rsplit_once('/').map_or("", |(parent, _)| parent));
    let directory = fixed.trim_end_matches('/');
    directory.starts_with('/').then(|| UrlMapping {
        prefix: prefix.trim_end_matches('/').into(),
        directory: directory.into(),
        configured_directory: directory.into(),
    })
}
