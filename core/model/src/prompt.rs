//! Prompts from the templates in `prompts/`, free of secrets and within a budget of tokens.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use itertools::Itertools;
use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, Value};
use serde::Serialize;
use stair_api::format::truncate_chars;
use stair_api::is_display_control;
use stair_api::redaction::redact_text;

const MAX_ITEM_CHARS: usize = 300;
/// The number of characters read past a limit, since collapsing whitespace shortens the text.
const READ_AHEAD_CHARS: usize = 4096;
/// For the roles and separators of a chat, and for the headings of lists.
const FRAMING_TOKENS: usize = 24;
const TOKENS_PER_HEADING: usize = 20;

macro_rules! templates {
    ($($name:literal),+) => { &[$(($name, include_str!(concat!("../prompts/", $name, ".jinja")))),+] };
}

/// Template names and sources. A calibration is valid for one version of these.
pub const TEMPLATES: &[(&str, &str)] =
    templates!("system", "situation", "route", "candidate", "lookahead", "entities", "check", "plain");

static ENVIRONMENT: LazyLock<Environment> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).build().expect("the syntax is valid"));
    for (name, source) in TEMPLATES {
        environment.add_template(name, source).expect("the built-in templates are valid");
    }
    environment
});

/// Only a [`Brief`] makes one, so nothing reaches a model unredacted.
#[derive(Debug, Clone, Serialize)]
pub struct Prompt {
    purpose: &'static str,
    system: String,
    user: String,
}

impl Prompt {
    pub fn get_purpose(&self) -> &str {
        self.purpose
    }

    pub fn get_system_message(&self) -> &str {
        &self.system
    }

    pub fn get_user_message(&self) -> &str {
        &self.user
    }

    pub fn estimate_tokens(&self) -> usize {
        FRAMING_TOKENS + estimate_tokens(&self.system) + estimate_tokens(&self.user)
    }
}

/// The variables of a prompt template.
#[derive(Debug, Clone, Default)]
pub struct PromptContext {
    texts: BTreeMap<&'static str, String>,
    lists: Vec<(&'static str, Vec<String>)>,
}

impl PromptContext {
    /// Sets the variable `name` to `text`, truncated to `max_tokens`. It is never omitted.
    pub fn with_text(mut self, name: &'static str, text: &str, max_tokens: usize) -> Self {
        let mut text = sanitize_line(text, 6 * max_tokens);
        while estimate_tokens(&text) > max_tokens.max(4) {
            text = truncate_chars(&text, (text.chars().count() * 9 / 10).saturating_sub(1));
        }
        self.texts.insert(name, text);
        self
    }

    /// Sets the variable `name` to `lines`, none of which is dropped.
    pub fn with_lines(mut self, name: &'static str, lines: impl IntoIterator<Item = String>) -> Self {
        self.texts
            .insert(name, lines.into_iter().map(|line| format!("- {}", sanitize_line(&line, usize::MAX))).join("\n"));
        self
    }

    /// `items` are in priority order. The lists share the remaining token budget.
    pub fn with_list(mut self, name: &'static str, items: impl IntoIterator<Item = String>) -> Self {
        self.lists.push((name, items.into_iter().map(|item| sanitize_line(&item, MAX_ITEM_CHARS)).unique().collect()));
        self
    }

    /// Takes list items round-robin until the prompt for `purpose` would exceed `budget`.
    pub fn fit_to_budget(mut self, purpose: &'static str, budget: usize) -> Self {
        let all = std::mem::take(&mut self.lists);
        let mut remaining_tokens = budget.saturating_sub(self.render_prompt(purpose).estimate_tokens());
        self.lists = all.iter().map(|(name, _)| (*name, Vec::new())).collect();
        for index in 0..all.iter().map(|(_, items)| items.len()).max().unwrap_or_default() {
            for ((_, items), (_, kept)) in all.iter().zip(&mut self.lists) {
                let Some(item) = items.get(index).filter(|_| kept.len() == index) else { continue };
                let cost = estimate_tokens(item) + 2 + if index == 0 { TOKENS_PER_HEADING } else { 0 };
                if let Some(left) = remaining_tokens.checked_sub(cost) {
                    remaining_tokens = left;
                    kept.push(item.clone());
                }
            }
        }
        self
    }

    pub fn render_prompt(&self, purpose: &'static str) -> Prompt {
        let texts = self.texts.iter().map(|(name, text)| (*name, Value::from(text)));
        let lists = self.lists.iter().map(|(name, items)| (*name, items.iter().collect::<Value>()));
        let values = Value::from(texts.chain(lists).collect::<BTreeMap<_, _>>());
        let render = |name| {
            let rendered = ENVIRONMENT.get_template(name).and_then(|template| template.render(&values));
            rendered.expect("the built-in templates take any values").trim().to_owned()
        };
        Prompt { purpose, system: render("system"), user: render(purpose) }
    }
}

/// One line of at most `limit` characters, with secrets redacted and chat template tokens neutralized.
pub fn sanitize_line(text: &str, limit: usize) -> String {
    let text = truncate_chars(text, limit.saturating_add(READ_AHEAD_CHARS));
    let text = redact_text(&text);
    let words = text.split(|character: char| character.is_whitespace() || is_display_control(character));
    // `<|` starts the special tokens of most chat templates.
    truncate_chars(&words.filter(|word| !word.is_empty()).join(" ").replace("<|", "< |"), limit)
}

/// An upper estimate, since tokenizers differ. Addresses and hashes take far more tokens than prose.
pub fn estimate_tokens(text: &str) -> usize {
    let count_word_tokens = |word: &str| {
        let runs = word.as_bytes().chunk_by(|a, b| a.is_ascii_alphabetic() && b.is_ascii_lowercase());
        let is_numeric = word.starts_with(|first: char| first.is_ascii_digit());
        runs.map(|run| run.len().div_ceil(if run.len() > 14 { 2 } else { 5 })).sum::<usize>() + usize::from(is_numeric)
    };
    text.split(' ').map(count_word_tokens).sum()
}
