//! Apache's configuration, from the files that it says it includes.

use stair_api::Result;

use super::{ListenAddress, Software, VirtualHost, WebServer, parse_mapping, parse_upstream};
use crate::providers::linux::transport::{HostConnection, Script};
use crate::request_rules::RequestRule;

pub fn read_configuration(link: &HostConnection, dump: &str) -> Result<Option<WebServer>> {
    let files: Vec<&str> =
        dump.lines().filter_map(|line| Some(line.trim().strip_prefix('(')?.split_once(") ")?.1)).collect();
    let files: Vec<&str> = files.into_iter().filter(|file| file.starts_with('/') && !file.contains('\0')).collect();
    let Some(main_file) = files.first() else { return Ok(None) };
    let setting = |name: &str| dump.lines().find_map(|line| line.strip_prefix(name)?.split('"').nth(1));
    let log_directory =
        setting("Main ErrorLog:").and_then(|log| log.rsplit_once('/')).map_or("", |(directory, _)| directory);
    let absolute = |path: &str| match path.replace("${APACHE_LOG_DIR}", log_directory) {
        path if path.starts_with('/') => path,
        path => format!("{}/{path}", setting("ServerRoot:").unwrap_or_default()),
    };

    let output =
        link.run_checked(Script::default().add_call_with_list("excerpts", &["head", "4000000", "file"], &files))?;
    let (mut main, mut hosts, mut access_logs) = (VirtualHost::default(), Vec::<VirtualHost>::new(), Vec::new());
    let mut in_virtual_host = false;
    for line in output.get_texts("file").collect::<Vec<_>>().iter().flat_map(|text| text.lines()) {
        let words = shlex::split(line.trim().trim_end_matches('>')).unwrap_or_default();
        let Some((name, arguments)) = words.split_first() else { continue };
        let name = name.to_lowercase();
        if name == "<virtualhost" {
            hosts.push(VirtualHost {
                listens: arguments.iter().filter_map(|address| ListenAddress::parse(address, false)).collect(),
                ..Default::default()
            });
        }
        in_virtual_host = name == "<virtualhost" || in_virtual_host && name != "</virtualhost";
        let host = hosts.last_mut().filter(|_| in_virtual_host).unwrap_or(&mut main);
        match (name.as_str(), arguments) {
            ("listen", [address, ..]) => host.listens.extend(ListenAddress::parse(address, address.ends_with("443"))),
            ("sslengine", [state]) => {
                host.listens.iter_mut().for_each(|listen| listen.tls = state.eq_ignore_ascii_case("on"))
            }
            ("servername", [name]) => {
                host.name = Some(name.clone()).filter(|name| crate::manifest::arguments::is_name(name))
            }
            ("documentroot", [directory]) => drop(host.mounts.splice(0..0, parse_mapping("", &absolute(directory)))),
            ("alias" | "scriptalias", [prefix, directory]) if in_virtual_host || !directory.starts_with("/usr/") => {
                host.mounts.extend(parse_mapping(prefix, directory));
            }
            ("proxypass", [.., target]) | ("proxypass", [_, target, ..]) if target.contains("://") => {
                host.upstreams.extend(parse_upstream(target))
            }
            ("customlog" | "transferlog", [path, ..]) if !path.starts_with('|') => access_logs.push(absolute(path)),
            _ => {}
        }
    }
    let default_root = setting("Main DocumentRoot:").and_then(|directory| parse_mapping("", directory));
    if hosts.is_empty() {
        hosts.push(VirtualHost { mounts: Vec::new(), ..main.clone() });
    }
    for host in &mut hosts {
        if host.mounts.first().is_none_or(|mount| !mount.prefix.is_empty()) {
            host.mounts.splice(0..0, default_root.clone());
        }
        host.mounts.extend(main.mounts.iter().filter(|mount| !mount.prefix.is_empty()).cloned());
    }
    let user = setting("User:").map(str::to_owned);
    Ok(Some(WebServer { software: Software::Apache, main_file: main_file.to_string(), user, hosts, access_logs }))
}

/// For the main configuration. `<If>` sections are merged last, so they hold in every virtual host and over `.htaccess`.
pub fn render_rules(rules: &[RequestRule]) -> String {
    let section = |rule: &RequestRule| {
        let mut tests = vec![format!("%{{REQUEST_URI}} =~ m#{}#i", rule.path)];
        tests.extend(
            rule.query.as_ref().map(|query| format!("%{{QUERY_STRING}} =~ m#{}#i", query.to_lookahead_pattern())),
        );
        tests.extend(rule.except_paths.iter().map(|paths| format!("%{{REQUEST_URI}} !~ m#{paths}#")));
        tests.extend(rule.document_root.iter().map(|root| format!("%{{DOCUMENT_ROOT}} =~ m#{root}#")));
        if rule.only_with_body {
            tests.push("%{REQUEST_METHOD} !~ m#^(GET|HEAD|OPTIONS)$#".into());
        }
        format!("<If \"{}\">\n    Require all denied\n</If>\n", tests.join(" && "))
    };
    rules.iter().map(section).collect()
}

/// An uploaded `.htaccess` could otherwise have any extension run as a script.
pub fn render_static(path_pattern: &str) -> String {
    format!("<If \"%{{REQUEST_URI}} =~ m#{path_pattern}#i\">\n    SetHandler default-handler\n</If>\n")
}
