//! A record with its mapping applied: the matching cases, and the values of each field.

use std::borrow::Cow;

use super::schema::{Condition, Field, FieldTest, Mapping, MappingLayer, Pattern, TitleTemplate};
use crate::records::{FieldPath, FieldView};

/// The last paths that were tested and their values, since many cases in a row test the same field.
type ValueCache<'a> = Option<(&'a [FieldPath], Vec<Cow<'a, str>>)>;

fn find_in_views<'a, T>(
    views: &[FieldView<'a>],
    paths: &[FieldPath],
    visit: &mut dyn FnMut(FieldView<'a>) -> Option<T>,
) -> Option<T> {
    paths.iter().find_map(|path| views.iter().find_map(|view| view.find(path, visit)))
}

#[inline]
pub fn evaluate_condition<'a>(condition: &'a Condition, views: &[FieldView<'a>], cache: &mut ValueCache<'a>) -> bool {
    condition.keys.as_ref().is_none_or(|keys| views.iter().any(|view| view.may_contain_keys(keys)))
        && condition.groups.iter().any(|group| group.iter().all(|test| evaluate_test(test, views, cache)))
}

fn evaluate_test<'a>(test: &'a FieldTest, views: &[FieldView<'a>], cache: &mut ValueCache<'a>) -> bool {
    if let [only @ (Pattern::Present | Pattern::Absent)] = test.patterns.as_slice() {
        let present = find_in_views(views, &test.paths, &mut |view| {
            (view.is_object() || view.get_text().is_some()).then_some(())
        });
        return present.is_some() == (*only == Pattern::Present);
    }
    cache.take_if(|(paths, _)| *paths != test.paths);
    let (_, values) = cache.get_or_insert_with(|| {
        let mut values = Vec::new();
        find_in_views(views, &test.paths, &mut |view| -> Option<()> {
            values.extend(view.get_text());
            None
        });
        (&test.paths, values)
    });
    let has_match = |pattern: &Pattern| values.iter().any(|value| pattern.is_match(value));
    test.patterns.iter().any(has_match) || values.is_empty() && test.patterns.contains(&Pattern::Absent)
}

pub struct MappedRecord<'a> {
    pub utc: bool,
    views: Vec<FieldView<'a>>,
    layers: Vec<&'a MappingLayer>,
}

impl<'a> MappedRecord<'a> {
    pub fn new(mapping: &'a Mapping, view: FieldView<'a>, unpacked: Option<FieldView<'a>>) -> Self {
        let mut object = |view: FieldView<'a>| view.is_object().then_some(view);
        let roots = mapping.format.roots.iter();
        let roots = roots.filter_map(|root| view.find(root, &mut object).or_else(|| unpacked?.find(root, &mut object)));
        let views: Vec<_> = roots.chain([view]).chain(unpacked).collect();
        let mut cache = None;
        let kind = find_in_views(&views, &mapping.format.kind, &mut FieldView::get_text).unwrap_or_default();
        let applies = |case: &&'a MappingLayer| {
            case.is.as_ref().is_none_or(|kinds| kinds.iter().any(|listed| *listed == kind))
                && case.when.as_ref().is_none_or(|when| evaluate_condition(when, &views, &mut cache))
        };
        let layers = mapping.cases.iter().filter(applies).chain([&mapping.record]).collect();
        Self { utc: mapping.format.utc, views, layers }
    }

    /// The value from the first layer for which `read` returns one.
    pub fn get_setting<T>(&self, read: impl Fn(&'a MappingLayer) -> Option<T>) -> Option<T> {
        self.layers.iter().find_map(|layer| read(layer))
    }

    /// The first of the field's values that `convert` accepts.
    pub fn find_value<T>(&self, field: Field, mut convert: impl FnMut(Cow<'a, str>) -> Option<T>) -> Option<T> {
        let paths = self.get_setting(|layer| layer.fields.get(field))?;
        find_in_views(&self.views, paths, &mut |view| convert(view.get_text()?))
    }

    pub fn get_first(&self, field: Field) -> Option<Cow<'a, str>> {
        self.find_value(field, Some)
    }

    pub fn for_each_value(&self, field: Field, mut visit: impl FnMut(&str)) {
        self.find_value(field, |value| -> Option<()> {
            visit(&value);
            None
        });
    }

    /// In each layer the `title` field is tried before the template, so that a case's template can override.
    pub fn get_title(&self) -> Option<Cow<'a, str>> {
        self.get_setting(|layer| {
            let from_field = layer
                .fields
                .get(Field::Title)
                .and_then(|paths| find_in_views(&self.views, paths, &mut FieldView::get_text));
            from_field.or_else(|| self.render_template(layer.title.as_ref()?))
        })
    }

    /// `None` if a path in `template` has no value.
    fn render_template(&self, template: &'a TitleTemplate) -> Option<Cow<'a, str>> {
        let mut text = String::new();
        for (literal, path) in &template.0 {
            text.push_str(literal);
            if let Some(path) = path {
                text.push_str(&find_in_views(&self.views, std::slice::from_ref(path), &mut FieldView::get_text)?);
            }
        }
        Some(text.into())
    }
}
