//! Cases are data: a family's file lists its cases, and holds the template that a seed turns into a playbook.

mod playbook;
mod variables;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use include_dir::{Dir, include_dir};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use stair_api::string_enum;

pub use playbook::*;

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/cases");
const DIVIDER: &str = "\n+++\n";

string_enum!(Category { ApplicationExploit, CredentialAttack, Propagation, ServiceMisuse, MultiProtocol, FalseAlarm });

string_enum!(Complexity { Low, Medium, High });

string_enum!(
    /// Only training cases are ever written back as experience.
    Split { Train, Test }
);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FamilyHeader {
    summary: String,
    category: Category,
    cases: Vec<CaseEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CaseEntry {
    complexity: Complexity,
    split: Split,
    #[serde(default)]
    with: String,
}

#[derive(Debug, Clone, Serialize)]
pub struct Case {
    /// The family's name and the case's 1-based index in its list, as in `web-shell-2`.
    pub name: String,
    pub family: String,
    pub summary: String,
    pub category: Category,
    pub complexity: Complexity,
    pub split: Split,
    /// Its family has no training case.
    pub unseen: bool,
    /// The flags for which the template's `has` is true.
    pub with: Vec<String>,
    #[serde(skip)]
    template: Arc<str>,
    /// The directory of a user-defined family. Its `library` takes precedence over the built-in one.
    #[serde(skip)]
    directory: Option<PathBuf>,
}

impl Case {
    pub fn list_built_in() -> Result<Vec<Self>> {
        let families =
            BUILT_IN.files().map(|file| Self::parse(file.path(), file.contents_utf8().unwrap_or_default(), None));
        Ok(families.collect::<Result<Vec<_>>>()?.concat())
    }

    /// The cases that `name` stands for: a built-in case or family, or the path of a family's file.
    pub fn resolve_name(name: &str) -> Result<Vec<Self>> {
        let path = Path::new(name);
        if path.extension().is_some() {
            let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {name}"))?;
            return Self::parse(path, &text, path.parent());
        }
        let cases: Vec<_> =
            Self::list_built_in()?.into_iter().filter(|case| case.name == name || case.family == name).collect();
        ensure!(!cases.is_empty(), "there is no case or family called {name:?}; `stair range list` shows them");
        Ok(cases)
    }

    /// The first case that `name` resolves to.
    pub fn find(name: &str) -> Result<Self> {
        Ok(Self::resolve_name(name)?.swap_remove(0))
    }

    fn parse(path: &Path, text: &str, directory: Option<&Path>) -> Result<Vec<Self>> {
        // A carriage return or a trailing space would end up inside the scripts.
        let text = text.lines().map(str::trim_end).join("\n") + "\n";
        let Some((head, body)) = text.split_once(DIVIDER) else {
            bail!("{} has no line +++ between its list of cases and its template", path.display());
        };
        let FamilyHeader { summary, category, cases } =
            toml::from_str(head).with_context(|| path.display().to_string())?;
        ensure!(!cases.is_empty(), "{} lists no case", path.display());
        let family = path.file_stem().unwrap_or_default().to_string_lossy();
        // The padding makes line numbers in a template's errors those of the file.
        let template: Arc<str> = ("\n".repeat(head.lines().count() + 1) + body).into();
        let unseen = cases.iter().all(|listing| listing.split == Split::Test);
        let case = |(number, listing): (usize, CaseEntry)| Self {
            name: format!("{family}-{number}"),
            family: family.to_string(),
            summary: summary.clone(),
            category,
            complexity: listing.complexity,
            split: listing.split,
            unseen,
            with: listing.with.split_whitespace().map(Into::into).collect(),
            template: template.clone(),
            directory: directory.map(Into::into),
        };
        Ok((1..).zip(cases).map(case).collect())
    }

    /// The playbook as text, for a case's author to read.
    pub fn render_text(&self, seed: u64) -> Result<String> {
        Ok(variables::render_template(self, seed)?.0)
    }

    /// The same seed always gives the same playbook.
    pub fn render_playbook(&self, seed: u64) -> Result<Playbook> {
        let rendered =
            variables::render_template(self, seed).and_then(|(text, addresses)| Playbook::parse(&text, addresses));
        rendered.with_context(|| format!("the case {} is invalid", self.name))
    }
}
