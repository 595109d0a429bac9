//! Loads the built-in and custom mappings, and finds the one that matches a record.

pub mod conversion;
mod record;
mod schema;

use std::path::{Path as FilePath, PathBuf};
use std::sync::LazyLock;

use include_dir::{Dir, include_dir};
use stair_api::{ErrorKind, Result};

pub use self::record::MappedRecord;
use self::schema::Mapping;
use crate::records::{FieldPath, FieldView, Fields};

static BUILT_IN_FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/mappings");

static BUILT_IN: LazyLock<Vec<Mapping>> = LazyLock::new(|| {
    let files = BUILT_IN_FILES.files().filter(|file| is_mapping(file.path()));
    let parsed = files.map(|file| parse_mapping(file.path(), file.contents_utf8().unwrap_or_default()));
    sort_mappings(parsed.collect::<Result<_>>().expect("the built-in mappings are valid"))
});

/// The keys under which search hits, event buses and webhooks wrap one record.
static WRAPPERS: LazyLock<Vec<FieldPath>> = LazyLock::new(|| {
    let keys = ["_source", "detail", "result", "properties", "fields", "all_fields", "alert", "event", "data"];
    keys.map(|key| key.to_owned().try_into().expect("a plain key is a path")).into()
});

fn is_mapping(file: &FilePath) -> bool {
    file.extension().is_some_and(|extension| extension == "toml")
}

fn sort_mappings(mut mappings: Vec<Mapping>) -> Vec<Mapping> {
    mappings.sort_by(|a, b| (a.format.order, &a.format.name).cmp(&(b.format.order, &b.format.name)));
    mappings
}

fn parse_mapping(file: &FilePath, text: &str) -> Result<Mapping> {
    let invalid = |cause: &dyn std::fmt::Display| ErrorKind::Invalid.error(format!("{}: {cause}", file.display()));
    let mapping: Mapping = toml::from_str(text).map_err(|error| invalid(&error))?;
    let is_conditional = |layer: &schema::MappingLayer| layer.when.is_some() || layer.is.is_some();
    if is_conditional(&mapping.record) || !mapping.cases.iter().all(is_conditional) {
        return Err(invalid(&"every [[case]] needs `when` or `is`, and [record] takes neither"));
    }
    Ok(mapping)
}

pub fn list_mapping_files(directory: &FilePath) -> Result<Vec<PathBuf>> {
    if !directory.is_dir() {
        return Ok(Vec::new());
    }
    let mut files = directory.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| is_mapping(file));
    files.sort();
    Ok(files)
}

pub fn load_mapping(file: &FilePath) -> Result<Mapping> {
    let text = std::fs::read_to_string(file);
    parse_mapping(file, &text.map_err(|error| ErrorKind::Invalid.error(format!("{}: {error}", file.display())))?)
}

pub struct Mappings {
    /// Tried before the built-in ones.
    custom: Vec<Mapping>,
}

/// A record, and the mapping that recognises it.
pub struct MappingMatch<'m, 'f> {
    mapping: &'m Mapping,
    view: FieldView<'f>,
}

impl Mappings {
    pub fn new(custom_mappings: Vec<Mapping>) -> Self {
        Self { custom: sort_mappings(custom_mappings) }
    }

    pub fn load(directory: &FilePath) -> Result<Self> {
        Ok(Self::new(list_mapping_files(directory)?.iter().map(|file| load_mapping(file)).collect::<Result<_>>()?))
    }

    pub fn find_specific<'f>(&self, fields: &'f Fields) -> Option<MappingMatch<'_, 'f>> {
        self.find_match(fields, false)
    }

    pub fn find_generic<'f>(&self, fields: &'f Fields) -> Option<MappingMatch<'_, 'f>> {
        self.find_match(fields, true)
    }

    pub fn find_any<'f>(&self, fields: &'f Fields) -> Option<MappingMatch<'_, 'f>> {
        self.find_specific(fields).or_else(|| self.find_generic(fields))
    }

    pub fn is_diagnostic_line(&self, line: &str) -> bool {
        let mut starts = self.custom.iter().chain(BUILT_IN.iter()).flat_map(|mapping| &mapping.format.chatter);
        starts.any(|start| line.starts_with(start))
    }

    fn find_match<'f>(&self, fields: &'f Fields, fallback: bool) -> Option<MappingMatch<'_, 'f>> {
        // A list under such a key is an envelope of several records.
        let mut one = |view: FieldView<'f>| (view.is_object() && !view.is_array_element()).then_some(view);
        let wrapped = WRAPPERS.iter().filter_map(|key| fields.get_root().find(key, &mut one));
        std::iter::once(fields.get_root()).chain(wrapped).find_map(|view| {
            let mut mappings =
                self.custom.iter().chain(BUILT_IN.iter()).filter(|mapping| mapping.format.fallback == fallback);
            let mapping =
                mappings.find(|mapping| record::evaluate_condition(&mapping.format.when, &[view], &mut None))?;
            Some(MappingMatch { mapping, view })
        })
    }
}

impl<'m> MappingMatch<'m, '_> {
    pub fn get_format_name(&self) -> &'m str {
        &self.mapping.format.name
    }

    pub fn with_record<T>(&self, read: impl FnOnce(&MappedRecord) -> T) -> T {
        let unpack = &self.mapping.format.unpack;
        let unpacked = (!unpack.is_empty()).then(|| Fields::from_nested_text(self.view, unpack));
        read(&MappedRecord::new(self.mapping, self.view, unpacked.as_ref().map(Fields::get_root)))
    }
}
