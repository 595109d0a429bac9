//! A mapping file: how to recognise one vendor's records, and what their fields mean.

use std::collections::BTreeMap;

use serde::Deserialize;
use stair_api::{Severity, string_enum};
use strum::VariantArray;

use crate::records::{FieldPath, KeyFilter};
use crate::{Platform, Threat};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mapping {
    pub format: Format,
    pub record: MappingLayer,
    /// Each that applies overrides `record`, and the cases after it.
    #[serde(default, rename = "case")]
    pub cases: Vec<MappingLayer>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Format {
    pub name: String,
    /// Lower is tried first.
    #[serde(default)]
    pub order: i32,
    /// Tried only when no other mapping recognises a record, and it is no envelope.
    #[serde(default)]
    pub fallback: bool,
    pub when: Condition,
    /// The field that contains the record type, for the cases that have `is`.
    #[serde(default)]
    pub kind: Vec<FieldPath>,
    /// Objects inside the record that paths may also start from.
    #[serde(default)]
    pub roots: Vec<FieldPath>,
    /// Text fields that hold JSON or `key=value` pairs.
    #[serde(default)]
    pub unpack: Vec<FieldPath>,
    /// Prefixes of the diagnostic lines that the tool prints between its records.
    #[serde(default)]
    pub chatter: Vec<String>,
    /// Times without a zone are in UTC.
    #[serde(default)]
    pub utc: bool,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MappingLayer {
    pub is: Option<Vec<String>>,
    pub when: Option<Condition>,
    pub activity: Option<Kind>,
    pub title: Option<TitleTemplate>,
    pub threat: Option<Threat>,
    pub severity: Option<Severity>,
    pub technique: Option<String>,
    pub platform: Option<Platform>,
    pub service: Option<String>,
    pub blocked: Option<bool>,
    /// The severity from each number upwards.
    pub scale: Option<Vec<(f64, Severity)>>,
    #[serde(default)]
    pub fields: FieldPaths,
}

string_enum!(Kind {
    Alert,
    Routine,
    Login,
    LoginFailed,
    AccountCreated,
    AddedToGroup,
    PasswordChanged,
    Request,
    Syslog,
    Carrier
});

string_enum!(Field {
    Time,
    Date,
    Title,
    Category,
    Severity,
    Technique,
    Action,
    Detail,
    Os,
    LogLine,
    Source,
    SourcePort,
    Destination,
    DestinationPort,
    Direction,
    Remote,
    Host,
    Port,
    Forwarded,
    Account,
    Group,
    Command,
    Method,
    Url,
    Query,
    Status,
    Program,
    Pid,
    Addresses,
    Hosts,
    Domains,
    Accounts,
    Files,
    Hashes,
    Resources,
});

/// The paths for each field, by the field's number.
#[derive(Debug, Default, Deserialize)]
#[serde(from = "BTreeMap<Field, Vec<FieldPath>>")]
pub struct FieldPaths(Vec<Option<Vec<FieldPath>>>);

impl From<BTreeMap<Field, Vec<FieldPath>>> for FieldPaths {
    fn from(mut paths: BTreeMap<Field, Vec<FieldPath>>) -> Self {
        Self(Field::VARIANTS.iter().map(|field| paths.remove(field)).collect())
    }
}

impl FieldPaths {
    pub fn get(&self, field: Field) -> Option<&[FieldPath]> {
        self.0.get(field as usize)?.as_deref()
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected one value or a list of them")]
enum OneOrMany<T> {
    More(Vec<T>),
    One(T),
}

impl<T> OneOrMany<T> {
    fn into_vec(self) -> Vec<T> {
        match self {
            Self::More(all) => all,
            Self::One(one) => vec![one],
        }
    }
}

type RawCondition = OneOrMany<indexmap::IndexMap<String, OneOrMany<String>>>;

/// True if all the tests of any one group pass.
#[derive(Debug, Deserialize)]
#[serde(try_from = "RawCondition")]
pub struct Condition {
    pub groups: Vec<Vec<FieldTest>>,
    /// A record with none of these keys is rejected without evaluating `groups`.
    pub keys: Option<KeyFilter>,
}

/// Passes if a value at any of `paths` matches any of `patterns`.
#[derive(Debug)]
pub struct FieldTest {
    pub paths: Vec<FieldPath>,
    pub patterns: Vec<Pattern>,
}

#[derive(Debug, PartialEq)]
pub enum Pattern {
    /// `"*"`
    Present,
    /// `""`
    Absent,
    Is(String),
    Starts(String),
    Ends(String),
    Contains(String),
}

impl TryFrom<RawCondition> for Condition {
    type Error = String;

    fn try_from(raw: RawCondition) -> Result<Self, String> {
        let test = |(paths, patterns): (String, OneOrMany<String>)| {
            let paths = paths.split('|').map(|path| path.trim().to_owned().try_into()).collect::<Result<_, _>>()?;
            Ok(FieldTest { paths, patterns: patterns.into_vec().iter().map(|pattern| Pattern::new(pattern)).collect() })
        };
        let groups = raw.into_vec().into_iter().map(|group| group.into_iter().map(test).collect());
        let groups: Vec<Vec<FieldTest>> = groups.collect::<Result<_, String>>()?;
        if groups.is_empty() || groups.iter().any(Vec::is_empty) {
            return Err("a condition must test at least one field".into());
        }
        let needed = groups.iter().map(|group| group.iter().find(|test| !test.patterns.contains(&Pattern::Absent)));
        let keys = needed
            .collect::<Option<Vec<_>>>()
            .map(|tests| KeyFilter::from_paths(tests.iter().flat_map(|test| &test.paths)));
        Ok(Self { groups, keys })
    }
}

impl Pattern {
    fn new(raw: &str) -> Self {
        let bare = raw.trim_matches('*').to_owned();
        match (raw.starts_with('*'), raw.ends_with('*')) {
            (true, _) if bare.is_empty() => Self::Present,
            _ if bare.is_empty() => Self::Absent,
            (true, true) => Self::Contains(bare),
            (true, false) => Self::Ends(bare),
            (false, true) => Self::Starts(bare),
            (false, false) => Self::Is(bare),
        }
    }

    pub fn is_match(&self, value: &str) -> bool {
        let value = value.as_bytes();
        let same =
            |part: Option<&[u8]>, text: &String| part.is_some_and(|part| part.eq_ignore_ascii_case(text.as_bytes()));
        match self {
            Self::Present => true,
            Self::Absent => false,
            Self::Is(text) => same(Some(value), text),
            Self::Starts(text) => same(value.get(..text.len()), text),
            Self::Ends(text) => same(value.get(value.len().saturating_sub(text.len())..), text),
            Self::Contains(text) => value.windows(text.len()).any(|part| same(Some(part), text)),
        }
    }
}

/// Text with `{path}` placeholders: each literal segment, and the path after it.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct TitleTemplate(pub Vec<(String, Option<FieldPath>)>);

impl TryFrom<String> for TitleTemplate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let segment = |segment: &str| match segment.split_once('{') {
            Some((literal, path)) => Ok((literal.to_owned(), Some(path.to_owned().try_into()?))),
            None => Ok((segment.to_owned(), None)),
        };
        text.split('}').map(segment).collect::<Result<_, String>>().map(Self)
    }
}
