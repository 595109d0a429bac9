//! Decodes text fields that contain nested records.

use std::borrow::Cow;

use super::fields::{FieldPath, FieldView, Fields, Value};
use super::{json, labelled, pairs};

impl<'a> Fields<'a> {
    /// The fields that the texts at `paths` hold in turn: JSON under the path's name, or labelled lines or pairs.
    pub fn from_nested_text(record: FieldView<'a>, paths: &'a [FieldPath]) -> Self {
        let mut fields = Self::new();
        let root = fields.push("".into(), Value::Object);
        for path in paths {
            let Some(Cow::Borrowed(text)) = record.find(path, &mut FieldView::get_text) else { continue };
            let node_count = fields.count_nodes();
            let is_json = text.starts_with(['{', '[']);
            if !is_json && (text.contains('\n') || text.contains(labelled::BROKEN_BAR)) {
                for (key, value) in labelled::parse_windows_message(text) {
                    fields.push(key, Value::Text(value));
                }
            } else if !is_json {
                for (key, value) in pairs::parse_pairs(text) {
                    fields.push(key.into(), Value::Text(value));
                }
            } else if json::parse_into(&mut fields, path.as_str(), text).is_err() {
                fields.truncate(node_count);
            }
        }
        fields.close_node(root);
        fields
    }
}
