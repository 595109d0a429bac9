//! The capabilities: built-in manifests, and the operator's own from `capabilities/*.toml`.

use std::sync::{Arc, LazyLock};

use include_dir::{Dir, include_dir};
use indexmap::IndexMap;
use stair_api::{CapabilityCall, ErrorKind, Impact, Result, Step};
use stair_config::{Workspace, check_ownership, matches_pattern};

use crate::manifest::{Expiry, Manifest, arguments, template};
use crate::providers::{self, PreviewContext};
use crate::quoting::quote_for_display;

/// The capabilities that no provider implements.
static MANIFESTS: Dir = include_dir!("$CARGO_MANIFEST_DIR/capabilities");

static BUILT_IN: LazyLock<Result<Catalog>> = LazyLock::new(|| {
    let mut catalogue = Catalog { manifests: IndexMap::new() };
    for (name, definition) in providers::list_capabilities() {
        let manifest = toml::from_str(definition.manifest)
            .map_err(|error| ErrorKind::Invalid.error(format!("{name}: {error}")))?;
        catalogue.insert_manifest("built-in capabilities", name.into(), manifest, true)?;
    }
    for file in MANIFESTS.files().chain(MANIFESTS.dirs().flat_map(Dir::files)) {
        catalogue.add_file(&file.path().display().to_string(), &String::from_utf8_lossy(file.contents()), true)?;
    }
    Ok(catalogue)
});

#[derive(Debug, Clone)]
pub struct Catalog {
    /// Shared, since every workspace starts from a copy of the built-in ones.
    manifests: IndexMap<String, Arc<Manifest>>,
}

impl Catalog {
    pub fn load(workspace: &Workspace) -> Result<Self> {
        let mut catalogue = BUILT_IN.clone()?;
        let directory = workspace.root.join("capabilities");
        if directory.is_dir() {
            let mut files = directory.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
            files.retain(|file| file.extension().is_some_and(|extension| extension == "toml"));
            files.sort();
            for file in files {
                check_ownership(&file)?;
                let origin = file.display().to_string();
                let text = std::fs::read_to_string(&file);
                let text = text.map_err(|error| ErrorKind::Invalid.error(format!("{origin}: {error}")))?;
                // A shell would take a carriage return in a script for part of a word.
                catalogue.add_file(&origin, &text.replace("\r\n", "\n"), false)?;
            }
        }
        // A misspelt name in a rule that forbids would otherwise forbid nothing.
        for pattern in workspace.config.policy.rules.iter().flat_map(|rule| &rule.capabilities) {
            if !catalogue.iter().any(|manifest| matches_pattern(pattern, &manifest.name)) {
                return Err(ErrorKind::Invalid
                    .error(format!("stair.toml, policy.rules: {}", catalogue.format_unknown_name(pattern))));
            }
        }
        Ok(catalogue)
    }

    fn add_file(&mut self, origin: &str, text: &str, built_in: bool) -> Result<()> {
        let manifests: IndexMap<String, Manifest> =
            toml::from_str(text).map_err(|error| ErrorKind::Invalid.error(format!("{origin}: {error}")))?;
        manifests.into_iter().try_for_each(|(name, manifest)| self.insert_manifest(origin, name, manifest, built_in))
    }

    fn insert_manifest(&mut self, origin: &str, name: String, mut manifest: Manifest, built_in: bool) -> Result<()> {
        manifest.name.clone_from(&name);
        let error = if self.manifests.contains_key(&name) {
            Some("another capability has this name".into())
        } else if !built_in && manifest.manual_only == manifest.run.is_some() {
            Some("it needs either a `run` table or `manual_only = true`".into())
        } else {
            manifest.find_error()
        };
        if let Some(error) = error {
            return Err(ErrorKind::Invalid.error(format!("{origin}: [{name}]: {error}")));
        }
        self.manifests.insert(name, Arc::new(manifest));
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<&Manifest> {
        self.manifests.get(name).map(Arc::as_ref)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Manifest> {
        self.manifests.values().map(Arc::as_ref)
    }

    pub(crate) fn require_manifest(&self, name: &str) -> Result<&Manifest> {
        self.get(name).ok_or_else(|| ErrorKind::Invalid.error(self.format_unknown_name(name)))
    }

    fn format_unknown_name(&self, name: &str) -> String {
        let closest = self.manifests.keys().min_by_key(|known| strsim::levenshtein(known, name));
        format!("there is no capability {name:?}; the closest is {}", closest.map_or("", String::as_str))
    }

    /// Validates the call and renders it. `targets` and `reason` are left empty.
    pub fn build_step(&self, workspace: &Workspace, call: &CapabilityCall, manual: bool) -> Result<Step> {
        let manifest = self.require_manifest(&call.capability)?;
        let host = call.host.as_ref().and_then(|name| workspace.config.hosts.get(name));
        let in_reach = !manifest.needs_host() || host.is_some_and(|host| host.via.is_some());
        let manual = manual || manifest.manual_only || !in_reach;
        arguments::validate_arguments(manifest, call, manual)?;

        let render = |text: &String| template::render_body(text, call);
        let policy = &workspace.config.policy;
        let lasts_minutes = manifest.expiry.filter(|_| !manual).map(|expiry| match expiry {
            Expiry::Block => policy.block_minutes.get(),
            Expiry::Isolation => policy.isolation_minutes.get(),
        });
        let (command, undo) = match &manifest.run {
            _ if manual => {
                let scripted = manifest.run.as_ref().and_then(|scripts| scripts.undo.as_ref());
                let undo = manifest.manual_undo.as_ref().or(manifest.undo.as_ref()).map(render);
                (
                    render(&manifest.manual),
                    undo.or_else(|| scripted.map(|script| prepend_variables(manifest, call, script))),
                )
            }
            Some(scripts) => (
                prepend_variables(manifest, call, &scripts.apply),
                scripts.undo.as_ref().map(|script| script.trim().to_owned()),
            ),
            None => {
                let built_in = providers::list_capabilities().find(|(name, _)| *name == manifest.name);
                let context = PreviewContext { call, policy, minutes: lasts_minutes };
                let preview = built_in.and_then(|(_, definition)| Some(definition.preview?(&context)));
                let command = manifest.command.iter().map(render).chain(preview);
                (command.collect::<Vec<_>>().join("\n"), manifest.undo.as_ref().map(render))
            }
        };
        Ok(Step {
            call: call.clone(),
            title: template::render_title(manifest, call),
            command,
            undo: undo.filter(|_| manifest.impact != Impact::None),
            impact: manifest.impact,
            manual,
            lasts_minutes,
            targets: Vec::new(),
            reason: String::new(),
        })
    }
}

fn prepend_variables(manifest: &Manifest, call: &CapabilityCall, script: &str) -> String {
    let lines = arguments::build_variables(manifest, call)
        .into_iter()
        .map(|(name, value)| format!("{name}={}\n", quote_for_display(&value)));
    lines.collect::<String>() + script.trim()
}
