//! Secrets in a command line that only the program's name reveals: `-p` is a password for `sshpass`, a port for `ssh`.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::values::{Value, is_prose};
use super::{Span, compile_pattern};

/// Programs whose options are not those of the program before them, as in `sshpass -e ssh -p 22`.
const WRAPPED_PROGRAMS: [&str; 7] = ["ssh", "scp", "sftp", "rsync", "mkdir", "nc", "find"];
/// Options of `find`, which can follow a path such as `/var/lib/mysql`.
const FIND_OPTIONS: [&str; 6] = ["-perm", "-print", "-print0", "-printf", "-path", "-prune"];
const QUOTE_CHARACTERS: [char; 4] = ['\'', '"', '\\', '”'];

#[derive(Clone, Copy, PartialEq)]
enum Position {
    /// `-pSECRET` only.
    Attached,
    /// `-pSECRET`, `-p=SECRET` or `-p SECRET`.
    Argument,
    /// As `Argument`, but only the part after this character: `-u name:SECRET`.
    After(char),
    /// The operand after this many others: `user NAME SECRET`.
    Operand(usize),
}

struct Rule {
    programs: &'static [&'static str],
    /// A word that must come between the program and the option.
    subcommand: Option<&'static str>,
    options: &'static [&'static str],
    position: Position,
}

impl Rule {
    const fn new(programs: &'static [&'static str], options: &'static [&'static str], position: Position) -> Self {
        Self { programs, subcommand: None, options, position }
    }

    const fn with_subcommand(self, subcommand: &'static str) -> Self {
        Self { subcommand: Some(subcommand), ..self }
    }
}

const RULES: &[Rule] = {
    use Position::*;
    &[
        Rule::new(&["mysql", "mysqldump", "mysqladmin", "mysqlimport", "mysqlcheck", "mysqlshow"], &["-p"], Attached),
        Rule::new(&["mariadb", "mariadb-dump", "mariadb-admin", "7z", "7za", "rar", "unrar"], &["-p", "-hp"], Attached),
        Rule::new(&["mysqladmin", "mariadb-admin"], &["password"], Operand(0)),
        Rule::new(&["sshpass", "useradd", "usermod", "groupadd", "groupmod"], &["-p"], Argument),
        Rule::new(&["mongo", "mongosh", "mongodump", "mongorestore", "mongoexport", "cqlsh"], &["-p"], Argument),
        Rule::new(&["psexec", "psexec64", "evil-winrm", "crackmapexec", "netexec", "nxc"], &["-p"], Argument),
        Rule::new(&["evil-winrm", "crackmapexec", "netexec", "nxc"], &["-H"], Argument),
        Rule::new(&["docker", "podman", "nerdctl", "buildah", "skopeo", "helm", "az", "oc", "cf"], &["-p"], Argument)
            .with_subcommand("login"),
        Rule::new(&["redis-cli", "valkey-cli"], &["-a"], Argument),
        Rule::new(&["redis-cli", "valkey-cli"], &["auth", "AUTH"], Operand(0)),
        Rule::new(&["ldapsearch", "ldapadd", "ldapmodify", "ldapdelete", "ldappasswd"], &["-w"], Argument),
        Rule::new(&["sqlcmd", "bcp", "ipmitool", "zip", "unzip", "mosquitto_pub", "mosquitto_sub"], &["-P"], Argument),
        Rule::new(&["snmpwalk", "snmpget", "snmpset"], &["-c", "-A", "-X"], Argument),
        Rule::new(&["ssh-keygen"], &["-N", "-P"], Argument),
        Rule::new(&["plink", "pscp"], &["-pw"], Argument),
        Rule::new(&["openssl"], &["-k", "-K"], Operand(0)),
        Rule::new(&["openssl"], &["passwd"], Operand(0)),
        Rule::new(&["curl"], &["-u", "-U", "-su", "--user", "--proxy-user"], After(':')),
        Rule::new(&["curl"], &["-b", "--cookie"], After('=')),
        Rule::new(&["lftp"], &["-u"], After(',')),
        Rule::new(&["smbclient", "rpcclient", "smbget", "smbcacls", "winexe", "net"], &["-U", "--user"], After('%')),
        Rule::new(&["htpasswd"], &["-b", "-bc", "-cb", "-bB", "-Bb"], Operand(2)),
        Rule::new(&["htpasswd"], &["-nb", "-bn", "-nbB", "-Bbn"], Operand(1)),
        Rule::new(&["net", "net1"], &["user"], Operand(1)),
        Rule::new(&["rabbitmqctl"], &["add_user", "change_password"], Operand(1)),
        Rule::new(&["vault"], &["login", "unseal"], Operand(0)),
        Rule::new(&["chpasswd", "passwd"], &["<<<"], Operand(0)),
        Rule::new(&["cmdkey", "xfreerdp", "schtasks"], &["/p:", "/pth:", "/rp"], Argument),
    ]
};

static PROGRAM: LazyLock<Regex> = LazyLock::new(|| {
    let programs = RULES.iter().flat_map(|rule| rule.programs).unique().join("|");
    compile_pattern(&format!(r"(?i-u)\b(?:{programs})\b"))
});

/// The state of one simple command, from a known program to the next separator outside quotes.
#[derive(Default)]
struct Scanner {
    /// Indices into [`RULES`], each with whether its subcommand was seen.
    active_rules: Vec<(usize, bool)>,
    /// The position of the secret that an earlier word announced.
    pending: Option<Position>,
    open_quote: Option<char>,
    follows_option: bool,
    /// The offset up to which words belong to a value that was read.
    consumed_end: usize,
}

pub fn find_secrets(text: &str, spans: &mut Vec<Span>) {
    if !PROGRAM.is_match(text) {
        return;
    }
    let (mut scanner, mut offset) = (Scanner::default(), 0);
    // A comma separates the words of an argument vector in JSON.
    let is_separator = |character: char| character.is_whitespace() || character == ',';
    for piece in text.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        if !word.is_empty() && word != "\\" && offset >= scanner.consumed_end {
            spans.extend(scanner.scan_word(text, offset, word));
        }
        if piece.ends_with('\n') && word != "\\" {
            scanner.reset();
        }
        offset += piece.len();
    }
}

impl Scanner {
    fn reset(&mut self) {
        *self = Self { consumed_end: self.consumed_end, ..Self::default() };
    }

    fn scan_word(&mut self, text: &str, offset: usize, word: &str) -> Option<Span> {
        let argument = strip_audit_prefix(word);
        let unquoted = argument.trim_start_matches(['\'', '"', '\\', '[', '(']);
        let bare = unquoted.trim_end_matches(QUOTE_CHARACTERS);
        let word_end = offset + word.len();
        let is_operator = ["|", "||", "&&", ";", "&"].contains(&word);
        match self.pending.take().filter(|_| !is_operator) {
            Some(Position::Operand(count)) if bare.starts_with('-') => {
                self.pending = Some(Position::Operand(count + usize::from(bare == "-salt")));
            }
            Some(Position::Operand(count @ 1..)) => self.pending = Some(Position::Operand(count - 1)),
            Some(Position::Operand(0)) if bare.starts_with(['/', '>', '<']) || is_prose(bare) => {}
            Some(position) if !bare.starts_with('-') => {
                return self.read_secret(text, word_end - argument.len(), position);
            }
            _ => {}
        }
        for (index, is_armed) in self.active_rules.clone() {
            let Rule { options, position, .. } = RULES[index];
            let option = options.iter().find(|option| unquoted.starts_with(**option));
            let Some(option) = option.filter(|_| is_armed && !FIND_OPTIONS.contains(&bare)) else { continue };
            if options.contains(&bare) {
                self.pending = Some(position).filter(|position| *position != Position::Attached).or(self.pending);
            } else if !matches!(position, Position::Operand(_)) {
                let rest = &unquoted[option.len()..];
                let value = if position == Position::Attached { rest } else { rest.strip_prefix('=').unwrap_or(rest) };
                if !option.starts_with("--") || rest.starts_with('=') {
                    return self.read_secret(text, word_end - value.len(), position);
                }
            }
        }
        self.track_command(word, bare, is_operator);
        None
    }

    fn track_command(&mut self, word: &str, bare: &str, is_operator: bool) {
        for quote in word.matches(['\'', '"']).flat_map(str::chars).filter(|_| !self.active_rules.is_empty()) {
            self.open_quote = self.open_quote.map_or(Some(quote), |open| Some(open).filter(|open| *open != quote));
        }
        let program = bare.rsplit(['/', '\\', '=', ':', ';', '|', '&', '(', '`', '"', '\'', '“', '[']).next();
        let program = program.unwrap_or(bare).to_ascii_lowercase();
        let program = program.trim_end_matches(".exe");
        let is_wrapped = WRAPPED_PROGRAMS.contains(&program) && (!self.follows_option || self.has_wrapper());
        if self.open_quote.is_none() && (is_operator || word.ends_with(';') || is_wrapped) {
            self.reset();
        }
        self.follows_option = bare.starts_with('-');
        for (index, is_armed) in &mut self.active_rules {
            *is_armed |= RULES[*index].subcommand == Some(bare);
        }
        for (index, rule) in RULES.iter().enumerate().filter(|(_, rule)| rule.programs.contains(&program)) {
            if self.active_rules.iter().all(|(active, _)| *active != index) {
                self.active_rules.push((index, rule.subcommand.is_none()));
            }
        }
    }

    fn has_wrapper(&self) -> bool {
        self.active_rules.iter().any(|(index, _)| RULES[*index].programs.contains(&"sshpass"))
    }

    fn read_secret(&mut self, text: &str, start: usize, position: Position) -> Option<Span> {
        let mut value = Value::read(text, start);
        self.follows_option = false;
        if let Position::After(delimiter) = position {
            self.consumed_end = value.end;
            let secret_start = value.span.start + text[value.span.clone()].find(delimiter)? + 1;
            // The secret can have quotes of its own: `-u name:'SECRET'`.
            value = match value.is_quoted {
                true => Value { span: secret_start..value.span.end, ..value },
                false => Value::read(text, secret_start),
            };
        }
        self.consumed_end = value.end;
        value.to_secret_span(text)
    }
}

/// auditd writes each argument as `a1="…"`.
fn strip_audit_prefix(word: &str) -> &str {
    let is_index = |index: &str| !index.is_empty() && index.bytes().all(|byte| byte.is_ascii_digit());
    let assignment = word.strip_prefix('a').and_then(|rest| rest.split_once('='));
    assignment.filter(|(index, _)| is_index(index)).map_or(word, |(_, argument)| argument)
}
