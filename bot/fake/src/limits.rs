//! Block Kit's documented limits. A block or element that is not listed here is refused.

use std::collections::HashSet;

use serde_json::Value;

/// Undocumented: `msg_blocks_too_long` has been reported from about 11,000 characters of text.
const MAX_TOTAL_TEXT_LENGTH: usize = 10_000;

type ValidationResult = Result<(), String>;

pub fn check_message(message: &Value) -> ValidationResult {
    check_string(&message["text"], "text", 4000)?;
    if message["blocks"].is_null() {
        return Ok(());
    }
    check_blocks(&message["blocks"], 50)?;
    let total: usize = collect_texts(&message["blocks"]).iter().map(|text| count_utf16_units(text)).sum();
    check_condition(total <= MAX_TOTAL_TEXT_LENGTH, format!("the blocks hold {total} characters"))
}

pub fn check_view(view: &Value) -> ValidationResult {
    check_condition(view["type"] == "modal", "a view must be a modal")?;
    check_plain_text(&view["title"], "a modal's title", 24)?;
    check_optional(&view["submit"], |text| check_plain_text(text, "a modal's submit", 24))?;
    check_optional(&view["close"], |text| check_plain_text(text, "a modal's close", 24))?;
    check_optional(&view["private_metadata"], |text| check_string(text, "private_metadata", 3000))?;
    check_optional(&view["callback_id"], |text| check_string(text, "callback_id", 255))?;
    let has_input = as_array(&view["blocks"]).iter().any(|block| block["type"] == "input");
    check_condition(!has_input || !view["submit"].is_null(), "a modal with an input needs submit")?;
    check_blocks(&view["blocks"], 100)
}

/// Collects every `text` field in `value`, recursively.
pub fn collect_texts(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(collect_texts).collect(),
        Value::Object(fields) => {
            let own = fields.get("text").and_then(Value::as_str);
            own.into_iter().chain(fields.values().flat_map(collect_texts)).collect()
        }
        _ => Vec::new(),
    }
}

/// Finds the markup that Slack could render as a mention or link, treating every text as `mrkdwn`.
pub fn find_active_markup(value: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for text in collect_texts(value) {
        let bracketed = text.split('<').skip(1).map(|rest| format!("<{}>", rest.split('>').next().unwrap_or_default()));
        let is_live = |word: &&str| {
            ["://", "www.", "@channel", "@here", "@everyone"].iter().any(|pattern| word.contains(pattern))
        };
        found.extend(bracketed.chain(text.split_whitespace().filter(is_live).map(String::from)));
    }
    found
}

fn check_blocks(blocks: &Value, limit: usize) -> ValidationResult {
    let blocks = check_array_length(blocks, "blocks", limit)?;
    check_unique_field(blocks, "block_id")?;
    blocks.iter().try_for_each(check_block)
}

fn check_block(block: &Value) -> ValidationResult {
    check_optional(&block["block_id"], |id| check_string(id, "block_id", 255))?;
    match block["type"].as_str().unwrap_or_default() {
        "divider" => Ok(()),
        "header" => check_plain_text(&block["text"], "a header", 150),
        "section" => check_text(&block["text"], "a section", 3000),
        "context" => check_array_length(&block["elements"], "a context", 10)?
            .iter()
            .try_for_each(|it| check_text(it, "a context", 3000)),
        "actions" => {
            let elements = check_array_length(&block["elements"], "an actions block", 25)?;
            check_unique_field(elements, "action_id")?;
            elements.iter().try_for_each(check_element)
        }
        "input" => check_plain_text(&block["label"], "a label", 2000).and_then(|()| check_element(&block["element"])),
        other => Err(format!("the block type {other:?} is unknown")),
    }
}

fn check_element(element: &Value) -> ValidationResult {
    check_optional(&element["action_id"], |id| check_string(id, "action_id", 255))?;
    check_optional(&element["confirm"], check_confirmation)?;
    match element["type"].as_str().unwrap_or_default() {
        "button" => {
            check_plain_text(&element["text"], "a button", 75)?;
            check_optional(&element["value"], |value| check_string(value, "a button's value", 2000))?;
            check_optional(&element["style"], |style| {
                check_condition(style == "primary" || style == "danger", "a button's style")
            })
        }
        "plain_text_input" => {
            check_optional(&element["placeholder"], |text| check_plain_text(text, "a placeholder", 150))
        }
        "radio_buttons" => {
            check_array_length(&element["options"], "radio buttons", 10)?.iter().try_for_each(|option| {
                check_text(&option["text"], "an option", 75)?;
                check_optional(&option["description"], |text| check_plain_text(text, "an option's description", 75))?;
                check_string(&option["value"], "an option's value", 75)
            })
        }
        other => Err(format!("the element type {other:?} is unknown")),
    }
}

fn check_confirmation(dialog: &Value) -> ValidationResult {
    check_plain_text(&dialog["title"], "a dialog's title", 100)?;
    check_text(&dialog["text"], "a dialog's text", 300)?;
    check_plain_text(&dialog["confirm"], "a dialog's confirm", 30)?;
    check_plain_text(&dialog["deny"], "a dialog's deny", 30)
}

fn check_plain_text(object: &Value, label: &str, limit: usize) -> ValidationResult {
    check_condition(object["type"] == "plain_text", format!("{label} must be plain_text"))?;
    check_text(object, label, limit)
}

fn check_text(object: &Value, label: &str, limit: usize) -> ValidationResult {
    let forbidden_field = match object["type"].as_str() {
        Some("plain_text") => "verbatim",
        Some("mrkdwn") => "emoji",
        _ => return Err(format!("{label} is not a text object")),
    };
    check_condition(object[forbidden_field].is_null(), format!("{label} cannot have {forbidden_field}"))?;
    check_string(&object["text"], label, limit)
}

fn check_string(value: &Value, label: &str, limit: usize) -> ValidationResult {
    let length = value.as_str().map_or(0, count_utf16_units);
    check_condition((1..=limit).contains(&length), format!("{label} has {length} characters, and takes 1 to {limit}"))
}

/// Counts UTF-16 units, the stricter of Slack's two possible measures.
fn count_utf16_units(text: &str) -> usize {
    text.encode_utf16().count()
}

pub fn as_array(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn check_array_length<'a>(value: &'a Value, label: &str, limit: usize) -> Result<&'a [Value], String> {
    let items = as_array(value);
    check_condition(
        (1..=limit).contains(&items.len()),
        format!("{label}: {} items, where 1 to {limit} fit", items.len()),
    )
    .map(|()| items)
}

fn check_unique_field(items: &[Value], field: &str) -> ValidationResult {
    let mut seen = HashSet::new();
    check_condition(
        items.iter().filter_map(|item| item[field].as_str()).all(|id| seen.insert(id)),
        format!("a {field} is used twice"),
    )
}

fn check_optional(value: &Value, check: impl FnOnce(&Value) -> ValidationResult) -> ValidationResult {
    if value.is_null() { Ok(()) } else { check(value) }
}

fn check_condition(condition: bool, message: impl Into<String>) -> ValidationResult {
    if condition { Ok(()) } else { Err(message.into()) }
}
