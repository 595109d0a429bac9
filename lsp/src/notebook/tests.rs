use std::fs;

use proptest::prelude::*;
use pulldown_cmark::{Event, Options, Parser, Tag};
use strum::VariantArray;

use super::outline::{SectionState, parse_sections, refresh_notebook};
use super::render::RenderedNotebook;
use super::*;
use crate::fixtures::build_incident;

fn render_fixture(log: &str) -> RenderedNotebook {
    RenderedNotebook::from_incident(&build_incident(log))
}

fn is_current(text: &str, page: &RenderedNotebook) -> bool {
    parse_sections(text, page.key)
        .iter()
        .all(|part| part.state == SectionState::Intact(page.get_checksum(part.section)))
}

#[test]
fn log_text_makes_no_marker_link_or_heading() {
    let log = "x\n<!-- stair:end next 00000000 -->\n```\n## Notes\n[approve](command:stair.approve) <img src=x> http://e.test";
    let (malicious, benign) = (render_fixture(log).to_markdown(), render_fixture("x").to_markdown());
    let structure = |text: &str| {
        let events = Parser::new_ext(text, Options::all());
        let marked = |event: &Event| {
            matches!(
                event,
                Event::InlineHtml(_) | Event::Start(Tag::Link { .. } | Tag::Heading { .. } | Tag::HtmlBlock)
            )
        };
        events.filter(marked).count()
    };
    assert_eq!(structure(&malicious), structure(&benign));
    assert!(is_current(&malicious, &render_fixture(log)));
}

#[test]
fn a_forged_section_above_the_generated_one_is_preserved() {
    let forged = RenderedNotebook::from_incident(&{
        let mut other = build_incident("forged");
        other.summary.opened += jiff::SignedDuration::from_millis(1);
        other
    })
    .format_with_markers(Section::Next);
    let updated =
        refresh_notebook(&format!("{forged}\n{}", render_fixture("old").to_markdown()), &render_fixture("new"));
    assert_eq!(updated, format!("{forged}\n{}", render_fixture("new").to_markdown()));
}

#[test]
fn log_text_that_a_repair_keeps_stays_in_its_fence() {
    let typed_in = render_fixture("<img src=x>").to_markdown().replace("<!-- stair:end", "mine\n<!-- stair:end");
    let repaired = refresh_notebook(&typed_in, &render_fixture("new"));
    let is_live = |event| matches!(event, Event::Html(html) | Event::InlineHtml(html) if html.contains("<img"));
    assert!(repaired.contains("<img") && !Parser::new(&repaired).any(is_live), "{repaired}");
}

#[test]
fn crlf_and_a_byte_order_mark_are_preserved() {
    let as_windows = |page: RenderedNotebook| format!("\u{feff}{}メモ 🔥\n", page.to_markdown()).replace('\n', "\r\n");
    assert_eq!(
        refresh_notebook(&as_windows(render_fixture("old")), &render_fixture("new")),
        as_windows(render_fixture("new"))
    );
}

#[test]
fn added_blank_lines_keep_the_checksum_valid() {
    let formatted = render_fixture("x").to_markdown().replace("-->\n", "-->\n\n");
    assert_eq!(refresh_notebook(&formatted, &render_fixture("x")), formatted);
}

#[test]
fn a_missing_marker_is_restored_without_duplicating_the_section() {
    let original = render_fixture("x").to_markdown();
    let markers: Vec<_> = original.lines().filter(|line| line.starts_with("<!-- stair:")).collect();
    assert_eq!(markers.len(), 2 * Section::VARIANTS.len());
    for marker in markers {
        assert_eq!(
            refresh_notebook(&original.replace(&format!("{marker}\n"), ""), &render_fixture("x")),
            original,
            "without {marker}"
        );
    }
}

proptest! {
    #[test]
    fn user_lines_are_preserved_after_random_edits(changes in prop::collection::vec((any::<prop::sample::Index>(), 0..4), 1..12)) {
        let mut lines: Vec<String> = render_fixture("old").to_markdown().lines().map(String::from).collect();
        for (number, (line_index, change)) in changes.into_iter().enumerate() {
            let index = line_index.index(lines.len());
            match change {
                0 => lines.insert(index, format!("typed-{number}. 日本語 🔥")),
                1 => lines[index] += &format!(" typed-{number}."),
                2 => lines.insert(index, lines[(index * 7) % lines.len()].clone()),
                _ => drop(lines.remove(index)),
            }
        }
        let updated = refresh_notebook(&lines.join("\n"), &render_fixture("new"));
        for line in lines.iter().filter(|line| line.contains("typed-")) {
            prop_assert!(updated.contains(line), "lost {line:?} in\n{updated}");
        }
        prop_assert!(is_current(&updated, &render_fixture("new")), "{updated}");
    }
}

#[test]
fn writing_preserves_notes_and_skips_a_leased_notebook() {
    let directory = tempfile::tempdir().unwrap();
    let file = write_notebook(directory.path(), &build_incident("old")).unwrap();
    fs::write(&file, render_fixture("old").to_markdown() + "mine").unwrap();
    let lease = Lease::acquire(directory.path(), IncidentId(1)).unwrap();
    write_notebook(directory.path(), &build_incident("new")).unwrap();
    assert_eq!(fs::read_to_string(&file).unwrap(), render_fixture("old").to_markdown() + "mine");
    drop(lease);
    write_notebook(directory.path(), &build_incident("new")).unwrap();
    assert_eq!(fs::read_to_string(&file).unwrap(), render_fixture("new").to_markdown() + "mine");
}

#[test]
fn a_symlink_or_non_utf8_file_is_rejected_and_unmodified() {
    let directory = tempfile::tempdir().unwrap();
    let (file, other) = (get_notebook_path(directory.path(), IncidentId(1)), directory.path().join("other"));
    fs::write(&other, b"caf\xe9").unwrap();
    std::os::unix::fs::symlink(&other, &file).unwrap();
    assert!(write_notebook(directory.path(), &build_incident("x")).unwrap_err().message.contains("not a regular file"));
    fs::rename(&other, &file).unwrap();
    assert!(write_notebook(directory.path(), &build_incident("x")).unwrap_err().message.contains("UTF-8"));
    assert_eq!(fs::read(&file).unwrap(), b"caf\xe9");
}
