//! Seeded template variables (names, addresses and secrets), and the template functions that return them.
//!
//! Each value derives from a key. The same key gives the same value throughout a template, so macros share no state.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value, context};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::{BUILT_IN, Case, format_key_placeholder};

const USER_NAMES: &str = "abena adrian aiko alma anders bashir carmen chidi dalia dmitri elif emeka farid greta hana hugo \
    imani ines ivo jonas kavya keiko lars leila lucia malik mateo mira nadia nuno olga omar petra priya rafael ravi \
    sanna selim tamar tomas uma viktor wanda xenia yusuf zofia";
const WORDS: &str = "acorn amber anchor aspen atlas basalt beacon birch canvas cedar cobalt comet coral delta ember \
    fable falcon fern flint garnet glade harbor hazel heron indigo iris jasper juniper kelp lantern larch lumen maple \
    marble meadow mesa nimbus nova oasis onyx opal orbit osprey pebble pine prism quartz quill raven reed ridge river \
    saffron sage sierra slate sparrow spruce summit thistle tide topaz tundra umber vale velvet willow wren yarrow zephyr";
/// The ranges that are reserved for documentation, so that no report names a real machine.
const EXTERNAL_PREFIXES: [&str; 3] = ["192.0.2", "198.51.100", "203.0.113"];

struct ScenarioVariables {
    seed: String,
    with: Vec<String>,
    queried_flags: Mutex<BTreeSet<String>>,
    addresses: Mutex<BTreeMap<String, String>>,
    names: Mutex<BTreeMap<String, String>>,
}

impl ScenarioVariables {
    fn derive_number(&self, key: &str) -> u64 {
        let digest = Sha256::digest(format!("{} {key}", self.seed));
        u64::from_le_bytes(digest[..8].try_into().expect("eight bytes"))
    }

    /// Assigns `key` one of `size` values that no other key has.
    fn assign_unique_value(
        &self,
        assigned: &Mutex<BTreeMap<String, String>>,
        key: &str,
        size: usize,
        value: impl Fn(usize) -> String,
    ) -> Result<String, Error> {
        let mut assigned = assigned.lock();
        if let Some(existing) = assigned.get(key) {
            return Ok(existing.clone());
        }
        let start = self.derive_number(key) as usize % size;
        let mut values = (0..size).map(|step| value((start + step) % size));
        let unused = values.find(|value| assigned.values().all(|other| other != value));
        let unused = unused.ok_or_else(|| {
            build_template_error(format!("all {size} values are assigned, and none is left for key {key:?}"))
        })?;
        assigned.insert(key.into(), unused.clone());
        Ok(unused)
    }

    fn assign_name(&self, pool: &str, key: &str) -> Result<String, Error> {
        let pool: Vec<_> = pool.split_whitespace().collect();
        self.assign_unique_value(&self.names, &format!("{} {key}", pool[0]), pool.len(), |index| pool[index].into())
    }
}

fn build_template_error(message: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.to_string())
}

fn quote_shell_word(text: &str) -> Result<String, Error> {
    shlex::try_quote(text).map(Into::into).map_err(build_template_error)
}

/// The playbook's text, and the address of each role.
pub fn render_template(case: &Case, seed: u64) -> Result<(String, BTreeMap<String, String>)> {
    let variables = Arc::new(ScenarioVariables {
        seed: format!("{} {seed}", case.name),
        with: case.with.clone(),
        queried_flags: Mutex::default(),
        addresses: Mutex::default(),
        names: Mutex::default(),
    });
    let text = build_environment(&variables, case.directory.clone())?
        .render_named_str(&case.family, &case.template, context! {})
        .map_err(|error| {
            let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
            anyhow!(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
        })?;
    if let Some(word) = case.with.iter().find(|word| !variables.queried_flags.lock().contains(*word)) {
        bail!("the case lists {word:?} in `with`, but its template never passes it to has()");
    }
    Ok((text, variables.addresses.lock().clone()))
}

fn build_environment(variables: &Arc<ScenarioVariables>, directory: Option<PathBuf>) -> Result<Environment<'static>> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_loader(move |name| {
        let file = format!("library/{name}.jinja");
        match directory.as_ref().map(|directory| directory.join(&file)).filter(|own| own.exists()) {
            Some(own) => std::fs::read_to_string(own).map(Some).map_err(build_template_error),
            None => Ok(BUILT_IN.get_file(file).and_then(|file| file.contents_utf8()).map(String::from)),
        }
    });

    macro_rules! function {
        ($name:ident, |$variables:ident, $($argument:ident: $kind:ty),*| $body:expr) => {
            let $variables = variables.clone();
            environment.add_function(stringify!($name), move |$($argument: $kind),*| $body);
        };
    }
    function!(has, |variables, word: String| {
        variables.queried_flags.lock().insert(word.clone());
        variables.with.contains(&word)
    });
    function!(pick, |variables, key: String, choices: Vec<Value>| {
        choices.get(variables.derive_number(&key) as usize % choices.len().max(1)).cloned()
    });
    function!(number, |variables, key: String, low: u64, high: u64| low
        + variables.derive_number(&key) % (high.saturating_sub(low) + 1));
    function!(secret, |variables, key: String| format!(
        "k{:012x}",
        variables.derive_number(&format!("secret {key}")) >> 16
    ));
    function!(person, |variables, key: String| variables.assign_name(USER_NAMES, &key));
    function!(word, |variables, key: String| variables.assign_name(WORDS, &key));
    function!(hostname, |variables, role: String| format!(
        "{role}-{}",
        1 + variables.derive_number(&format!("host {role}")) % 9
    ));
    function!(inside, |variables, role: String| {
        let subnet = 1 + variables.derive_number("subnet") % 250;
        variables.assign_unique_value(&variables.addresses, &role, 240, |index| format!("10.{subnet}.0.{}", index + 10))
    });
    function!(ip, |variables, role: String| {
        variables.assign_unique_value(&variables.addresses, &role, 750, |index| {
            format!("{}.{}", EXTERNAL_PREFIXES[index % 3], index / 3 + 2)
        })
    });
    environment.add_function("public_key", |name: String| format_key_placeholder("public", &name));
    environment.add_function("private_key", |name: String| format_key_placeholder("private", &name));
    environment.add_filter("q", |text: String| quote_shell_word(&text));
    environment.add_filter("json", |text: String| serde_json::Value::from(text).to_string());
    environment.add_filter("through", |script: String, hops: Vec<String>| {
        hops.iter().rev().try_fold(script.trim().to_owned(), |inner, hop| {
            Ok::<_, Error>(format!("{hop}{}", quote_shell_word(&inner)?))
        })
    });
    Ok(environment)
}
