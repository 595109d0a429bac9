//! nginx's configuration, from the dump that `nginx -T` prints.

use std::collections::HashMap;

use super::{ListenAddress, Software, VirtualHost, WebServer, parse_mapping, parse_upstream};
use crate::request_rules::RequestRule;

const MAX_DEPTH: usize = 32;

struct Directive<'a> {
    words: Vec<String>,
    block: Vec<Directive<'a>>,
    file: &'a str,
    /// The file's text up to and with the block's opening brace.
    opening: &'a str,
}

impl Directive<'_> {
    fn get_argument(&self) -> &str {
        self.words.get(1).map_or("", String::as_str)
    }
}

fn find_directives<'a, 'f>(block: &'a [Directive<'f>], name: &'a str) -> impl Iterator<Item = &'a Directive<'f>> {
    block.iter().filter(move |directive| directive.words.first().is_some_and(|word| word == name))
}

fn list_descendants<'a, 'f>(block: &'a [Directive<'f>]) -> Vec<&'a Directive<'f>> {
    block.iter().flat_map(|directive| std::iter::once(directive).chain(list_descendants(&directive.block))).collect()
}

struct Parser<'a> {
    files: Vec<(&'a str, &'a str)>,
    /// Files that include one another many times over would otherwise never end.
    includes_left: usize,
}

impl<'a> Parser<'a> {
    fn parse_block(&mut self, file: &'a str, text: &'a str, offset: &mut usize, depth: usize) -> Vec<Directive<'a>> {
        let (mut directives, mut words) = (Vec::new(), Vec::new());
        while let Some(next) = text[*offset..].chars().next().filter(|_| depth < MAX_DEPTH) {
            let start = *offset;
            *offset += next.len_utf8();
            match next {
                '#' => *offset += text[*offset..].find('\n').unwrap_or(text.len() - *offset),
                '}' => break,
                ';' if words.len() == 2 && words[0] == "include" => {
                    directives.extend(self.parse_include(&std::mem::take(&mut words)[1], depth));
                }
                ';' | '{' => {
                    let opening = &text[..*offset];
                    let block = if next == '{' { self.parse_block(file, text, offset, depth + 1) } else { Vec::new() };
                    directives.push(Directive { words: std::mem::take(&mut words), block, file, opening });
                }
                _ if next.is_whitespace() => {}
                _ => words.push(parse_word(text, start, offset)),
            }
        }
        directives
    }

    fn parse_include(&mut self, pattern: &String, depth: usize) -> Vec<Directive<'a>> {
        let directory = self.files[0].0.rsplit_once('/').map_or("", |(directory, _)| directory);
        let pattern = if pattern.starts_with('/') { pattern.clone() } else { format!("{directory}/{pattern}") };
        let pattern = pattern.replace('?', "*");
        let is_match = |file: &str| {
            stair_config::matches_pattern(&pattern, file) && file.matches('/').count() == pattern.matches('/').count()
        };
        let included: Vec<_> =
            self.files.iter().filter(|(file, _)| is_match(file)).take(self.includes_left).copied().collect();
        self.includes_left -= included.len();
        included.into_iter().flat_map(|(file, text)| self.parse_block(file, text, &mut 0, depth + 1)).collect()
    }
}

/// Reads the word at `start`, and leaves `at` after it.
fn parse_word(text: &str, start: usize, offset: &mut usize) -> String {
    let quote = text[start..].chars().next().filter(|first| ['"', '\''].contains(first));
    let mut word = String::new();
    let mut characters = text[start..].char_indices().skip(usize::from(quote.is_some()));
    *offset = text.len();
    while let Some((index, character)) = characters.next() {
        let ends_bare_word = character.is_whitespace() || character == ';' || character == '{' && !word.ends_with('$');
        match character {
            '\\' => word.extend(characters.next().map(|(_, escaped)| escaped)),
            _ if quote.map_or(ends_bare_word, |quote| character == quote) => {
                *offset = start + index + usize::from(quote.is_some());
                break;
            }
            _ => word.push(character),
        }
    }
    word
}

pub fn parse_configuration(dump: &str) -> Option<WebServer> {
    let dump = format!("\n{dump}");
    let files: Vec<_> =
        dump.split("\n# configuration file ").skip(1).filter_map(|file| file.split_once(":\n")).collect();
    let (main_file, text) = *files.first()?;
    let top = Parser { files, includes_left: 100_000 }.parse_block(main_file, text, &mut 0, 0);
    let http = &find_directives(&top, "http").next()?.block;
    let groups: HashMap<&str, Vec<String>> = find_directives(http, "upstream")
        .map(|group| {
            (
                group.get_argument(),
                find_directives(&group.block, "server")
                    .filter_map(|member| parse_upstream(member.get_argument()))
                    .collect(),
            )
        })
        .collect();
    let inherited_root = find_directives(http, "root").next().map(Directive::get_argument);
    let logs = list_descendants(http)
        .into_iter()
        .filter(|directive| directive.words.first().is_some_and(|word| word == "access_log"));
    Some(WebServer {
        software: Software::Nginx,
        main_file: main_file.into(),
        user: find_directives(&top, "user").next().map(|user| user.get_argument().into()),
        hosts: find_directives(http, "server")
            .map(|server| parse_virtual_host(server, inherited_root, &groups))
            .collect(),
        access_logs: logs.map(|log| log.get_argument().to_owned()).filter(|path| path.starts_with('/')).collect(),
    })
}

fn parse_virtual_host(
    server: &Directive,
    inherited_root: Option<&str>,
    groups: &HashMap<&str, Vec<String>>,
) -> VirtualHost {
    let listen = |listen: &Directive| {
        let has = |flag: &str| listen.words.iter().any(|word| word == flag);
        Some(ListenAddress {
            direct: !has("proxy_protocol") && !has("quic"),
            ..ListenAddress::parse(listen.get_argument(), has("ssl"))?
        })
    };
    let mut listens: Vec<ListenAddress> = find_directives(&server.block, "listen").filter_map(listen).collect();
    if find_directives(&server.block, "listen").next().is_none() {
        listens.extend(ListenAddress::parse("80", false));
    }
    let own_root = find_directives(&server.block, "root").next().map(Directive::get_argument);
    let (mut roots, mut aliases, mut upstreams) = (Vec::from_iter(own_root), Vec::new(), Vec::new());
    for directive in list_descendants(&server.block) {
        match directive.words.first().map_or("", String::as_str) {
            "location" => {
                let location = directive.words.last().map_or("", String::as_str);
                let is_pattern = directive.get_argument().starts_with('~');
                for root in find_directives(&directive.block, "root").map(Directive::get_argument) {
                    roots.insert(if location == "/" && !is_pattern { 0 } else { roots.len() }, root);
                }
                aliases.extend(
                    find_directives(&directive.block, "alias")
                        .filter(|_| !is_pattern)
                        .filter_map(|alias| parse_mapping(location, alias.get_argument())),
                );
            }
            "proxy_pass" | "fastcgi_pass" | "uwsgi_pass" | "grpc_pass" => {
                let target = parse_upstream(directive.get_argument());
                let group = target.as_ref().and_then(|target| groups.get(target.rsplit_once(':')?.0));
                upstreams.extend(group.cloned().unwrap_or_else(|| Vec::from_iter(target)));
            }
            _ => {}
        }
    }
    upstreams.sort();
    upstreams.dedup();
    let roots = roots.into_iter().chain(inherited_root.filter(|_| own_root.is_none()));
    let is_plain = |name: &&String| name.contains('.') && crate::manifest::arguments::is_name(name);
    VirtualHost {
        name: find_directives(&server.block, "server_name").flat_map(|names| &names.words[1..]).find(is_plain).cloned(),
        listens,
        mounts: roots.filter_map(|root| parse_mapping("", root)).chain(aliases).collect(),
        upstreams,
        opening: Some((server.file.into(), server.opening.into())),
    }
}

/// For the start of a `server` block, where it runs before any location is chosen, and again after an internal redirect.
/// One variable serves all of Stair's rules, since nginx has room for only so many names.
pub fn render_rules(rules: &[RequestRule]) -> String {
    let mut text = String::new();
    for rule in rules {
        let mut tests = vec![format!("$uri ~* \"{}\"", rule.path)];
        tests.extend(rule.query.as_ref().map(|query| format!("$args ~* \"{}\"", query.to_lookahead_pattern())));
        tests.extend(rule.except_paths.iter().map(|paths| format!("$uri !~ \"{paths}\"")));
        if rule.only_with_body {
            tests.push("$request_method !~ \"^(GET|HEAD|OPTIONS)$\"".into());
        }
        text += "set $stair \"\";\n";
        text.extend(tests.iter().map(|test| format!("if ({test}) {{ set $stair \"${{stair}}y\"; }}\n")));
        text += &format!("if ($stair = \"{}\") {{ return 403; }}\n", "y".repeat(tests.len()));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn includes_upstreams_quotes_and_one_line_blocks_are_parsed() {
        let dump = "# configuration file /opt/n/nginx.conf:\nuser web; stream { server { listen 53; } }\n\
            http { root /srv/all; upstream app { server 10.0.0.7:8080; server unix:/run/a; } include vhosts/*.conf; }\n\n\
            # configuration file /opt/n/vhosts/a.conf:\n# server { listen 1; }\n\
            server{listen [::]:8443 ssl;server_name _ shop.example;add_header X \"a;{b\";location / { root '/srv/my shop'; }\n\
            location /up/ { alias /data/up/; } location ~ \"^/a{2}\" { proxy_pass http://app/${uri}; } access_log /l/a.log main; }\n";
        let server = parse_configuration(dump).unwrap();
        let [host] = &server.hosts[..] else { panic!("{:?}", server.hosts) };
        assert_eq!(host.listens, [ListenAddress { address: "::1".into(), port: 8443, tls: true, direct: true }]);
        assert_eq!(host.name.as_deref(), Some("shop.example"));
        let mounts: Vec<_> = host.mounts.iter().map(|mount| (&*mount.prefix, &*mount.directory)).collect();
        assert_eq!(mounts, [("", "/srv/my shop"), ("", "/srv/all"), ("/up", "/data/up")]);
        assert_eq!(host.upstreams, ["10.0.0.7:8080"]);
        assert_eq!(host.opening, Some(("/opt/n/vhosts/a.conf".into(), "# server { listen 1; }\nserver{".into())));
        assert_eq!(server.access_logs, ["/l/a.log"]);
    }
}
