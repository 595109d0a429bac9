//! One record as a tree of named values that borrows from the input, and paths into it.

use std::borrow::Cow;
use std::ops::ControlFlow;

use serde::Deserialize;

use crate::normalize::is_blank;

const FILTER_BITS: usize = 512;

#[derive(Debug, Clone)]
pub enum Value<'a> {
    Text(Cow<'a, str>),
    Number(serde_json::Number),
    Object,
    Array,
}

#[derive(Debug, Clone)]
struct Node<'a> {
    key: Cow<'a, str>,
    value: Value<'a>,
    /// The index after the node's last descendant.
    end: usize,
    bit: u16,
}

/// Nodes in the order of the text. The first is the record itself.
#[derive(Debug)]
pub struct Fields<'a> {
    nodes: Vec<Node<'a>>,
    /// A Bloom filter of the keys, since most of the paths that mappings try are absent.
    keys: KeyFilter,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct KeyFilter([u64; FILTER_BITS / 64]);

impl KeyFilter {
    /// A record has a value at one of `paths` only if its keys overlap this filter.
    pub fn from_paths<'p>(paths: impl IntoIterator<Item = &'p FieldPath>) -> Self {
        let mut keys = Self::default();
        for path in paths {
            keys.0.iter_mut().zip(path.last_keys.0).for_each(|(left, right)| *left |= right);
        }
        keys
    }

    fn insert(&mut self, bit: u16) {
        self.0[usize::from(bit) % FILTER_BITS / 64] |= 1 << (bit % 64);
    }

    fn contains(&self, bit: u16) -> bool {
        self.0[usize::from(bit) % FILTER_BITS / 64] & (1 << (bit % 64)) != 0
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).fold(0, |shared, (left, right)| shared | left & right) != 0
    }
}

/// The filter's bit for a key in any letter case. It samples the key, since it runs for every key of every record.
fn hash_key(key: &str) -> u16 {
    let (key @ [first, .., last] | key @ [first @ last]) = key.as_bytes() else { return 0 };
    let sample = u32::from_le_bytes([first | 0x20, key[key.len() / 2] | 0x20, last | 0x20, key.len() as u8]);
    (sample.wrapping_mul(0x9e37_79b1) >> (32 - FILTER_BITS.ilog2())) as u16
}

impl<'a> Fields<'a> {
    pub fn new() -> Self {
        Self { nodes: Vec::with_capacity(64), keys: Default::default() }
    }

    pub fn from_pairs(pairs: impl IntoIterator<Item = (Cow<'a, str>, Cow<'a, str>)>) -> Self {
        let mut fields = Self::new();
        let root = fields.push("".into(), Value::Object);
        for (key, value) in pairs {
            fields.push(key, Value::Text(value));
        }
        fields.close_node(root);
        fields
    }

    #[inline(always)]
    pub fn push(&mut self, key: Cow<'a, str>, value: Value<'a>) -> usize {
        let bit = hash_key(&key);
        self.keys.insert(bit);
        let index = self.nodes.len();
        // Unlike `push`, this constructs the node in place.
        self.nodes.extend(std::iter::once_with(|| Node { key, value, end: index + 1, bit }));
        index
    }

    /// Makes all nodes since the one at `index` its descendants.
    pub fn close_node(&mut self, index: usize) {
        self.nodes[index].end = self.nodes.len();
    }

    /// A row of bare values as a record, if it has one for each column.
    pub fn with_columns(mut self, columns: &'a [String]) -> Option<Self> {
        self.nodes[0].value = Value::Object;
        let mut cell = 1;
        for column in columns {
            let node = self.nodes.get_mut(cell)?;
            (node.bit, node.key, cell) = (hash_key(column), column.into(), node.end);
            self.keys.insert(node.bit);
        }
        (cell == self.nodes.len()).then_some(self)
    }

    /// Converters of XML write `<Data Name="a">1</Data>` as an element `{"@Name": "a", "#text": 1}` of an array.
    /// This makes such an array read as `{"a": 1}`.
    pub fn fold_named_values(&mut self, index: usize) {
        if self.nodes.get(index + 2).is_none_or(|first| first.key != "@Name") {
            return;
        }
        let listed = self.nodes.split_off(index + 1);
        for (name, text) in listed.iter().zip(&listed[1..]) {
            if let ("@Name", Value::Text(key), "#text") = (&*name.key, &name.value, &*text.key) {
                self.push(key.clone(), text.value.clone());
            }
        }
        self.nodes[index].value = Value::Object;
    }

    pub fn count_nodes(&self) -> usize {
        self.nodes.len()
    }

    pub fn truncate(&mut self, node_count: usize) {
        self.nodes.truncate(node_count);
    }

    pub fn get_root(&self) -> FieldView<'_> {
        FieldView { fields: self, index: 0 }
    }
}

/// `a.b` finds `{"a": {"b": …}}` and `{"a.b": …}` in any letter case, and goes through arrays. `*` stands for any one
/// key, and `a[type=ip].b` keeps only those `a` whose `type` is `ip`.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct FieldPath {
    keys: String,
    segments: Vec<Segment>,
    /// A record that matches the path has one of these keys.
    last_keys: KeyFilter,
    narrowed: Option<Box<PathFilter>>,
}

impl FieldPath {
    /// The dotted keys, up to the first `[key=value]` filter.
    pub fn as_str(&self) -> &str {
        &self.keys
    }
}

impl PartialEq for FieldPath {
    fn eq(&self, other: &Self) -> bool {
        self.keys == other.keys && self.narrowed == other.narrowed
    }
}

#[derive(Debug, Clone)]
enum Segment {
    Any,
    /// The keys that can start here, each with its bit: for `a.b.c` they are `a`, `a.b` and `a.b.c`.
    Named(Vec<(String, u16)>),
}

impl Segment {
    fn from_names(names: &[&str]) -> Self {
        let named = names.iter().take_while(|name| **name != "*").count();
        let keys = (1..=named).map(|count| names[..count].join("."));
        if named == 0 { Self::Any } else { Self::Named(keys.map(|key| (key.clone(), hash_key(&key))).collect()) }
    }
}

#[derive(Debug, Clone, PartialEq)]
struct PathFilter {
    key: FieldPath,
    value: String,
    then: FieldPath,
}

impl TryFrom<String> for FieldPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let malformed = || format!("`{text}` is not a path such as a.b or a[type=ip].b");
        let (keys, narrowed) = match text.split_once('[') {
            None => (text.as_str(), None),
            Some((keys, rest)) => {
                let (test, then) = rest.split_once("].").ok_or_else(malformed)?;
                let (key, value) = test.split_once('=').ok_or_else(malformed)?;
                let (key, then) = (key.to_owned().try_into()?, then.to_owned().try_into()?);
                (keys, Some(Box::new(PathFilter { key, value: value.to_owned(), then })))
            }
        };
        let names: Vec<&str> = keys.split('.').collect();
        if names.contains(&"") {
            return Err(malformed());
        }
        let segments = (0..names.len()).map(|start| Segment::from_names(&names[start..])).collect();
        let mut last_keys = KeyFilter::default();
        match names.rsplit(|name| *name == "*").find(|run| !run.is_empty()) {
            Some(run) => (0..run.len()).for_each(|start| last_keys.insert(hash_key(&run[start..].join(".")))),
            None => last_keys.0.fill(u64::MAX),
        }
        Ok(Self { keys: keys.to_owned(), segments, last_keys, narrowed })
    }
}

/// Data frames write `4625.0` in a column that has an empty cell.
fn strip_zero_fraction(text: &str) -> &str {
    text.strip_suffix(".0").filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit())).unwrap_or(text)
}

#[derive(Debug, Clone, Copy)]
pub struct FieldView<'f> {
    fields: &'f Fields<'f>,
    index: usize,
}

impl<'f> FieldView<'f> {
    fn get_node(self) -> &'f Node<'f> {
        &self.fields.nodes[self.index]
    }

    fn iter_children(self) -> impl Iterator<Item = Self> {
        let (end, mut next) = (self.get_node().end, self.index + 1);
        std::iter::from_fn(move || {
            let child = (next < end).then_some(Self { index: next, ..self })?;
            next = child.get_node().end;
            Some(child)
        })
    }

    pub fn is_object(self) -> bool {
        matches!(self.get_node().value, Value::Object)
    }

    /// Whether it is an element of an array.
    pub fn is_array_element(self) -> bool {
        self.get_node().key.is_empty()
    }

    /// `None` for an object, or for a placeholder such as `-`.
    pub fn get_text(self) -> Option<Cow<'f, str>> {
        match &self.get_node().value {
            Value::Text(text) => {
                Some(strip_zero_fraction(text.trim_ascii())).filter(|text| !is_blank(text)).map(Cow::Borrowed)
            }
            Value::Number(number) => Some(
                number
                    .as_u64()
                    .map_or_else(|| strip_zero_fraction(&number.to_string()).into(), |it| it.to_string())
                    .into(),
            ),
            Value::Object | Value::Array => None,
        }
    }

    pub fn may_contain_keys(self, keys: &KeyFilter) -> bool {
        self.fields.keys.overlaps(keys)
    }

    /// The first result that `visit` gives for a node at the path.
    #[inline(always)]
    pub fn find<T>(self, path: &FieldPath, visit: &mut dyn FnMut(Self) -> Option<T>) -> Option<T> {
        self.may_contain_keys(&path.last_keys).then(|| self.search_path(path, visit))?
    }

    fn search_path<T>(self, path: &FieldPath, visit: &mut dyn FnMut(Self) -> Option<T>) -> Option<T> {
        let mut result = None;
        let _ = self.walk_segments(&path.segments, &mut |view| {
            result = match &path.narrowed {
                None => visit(view),
                Some(narrowed) => view.apply_filter(narrowed, visit),
            };
            if result.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        result
    }

    fn apply_filter<T>(self, narrowed: &PathFilter, visit: &mut dyn FnMut(Self) -> Option<T>) -> Option<T> {
        self.find(&narrowed.key, &mut |view| {
            view.get_text().filter(|text| text.eq_ignore_ascii_case(&narrowed.value))
        })?;
        self.find(&narrowed.then, visit)
    }

    fn walk_segments(self, segments: &[Segment], visit: &mut dyn FnMut(Self) -> ControlFlow<()>) -> ControlFlow<()> {
        if matches!(self.get_node().value, Value::Array) {
            return self.iter_children().try_for_each(|element| element.walk_segments(segments, visit));
        }
        let keys = match segments.first() {
            None => return visit(self),
            Some(Segment::Any) => {
                return self.iter_children().try_for_each(|child| child.walk_segments(&segments[1..], visit));
            }
            Some(Segment::Named(keys)) => keys,
        };
        for (segment_count, (key, bit)) in (1..).zip(keys).filter(|(_, (_, bit))| self.fields.keys.contains(*bit)) {
            for child in self.iter_children().filter(|child| child.get_node().bit == *bit) {
                if child.get_node().key == *key || child.get_node().key.eq_ignore_ascii_case(key) {
                    child.walk_segments(&segments[segment_count..], visit)?;
                }
            }
        }
        ControlFlow::Continue(())
    }
}
