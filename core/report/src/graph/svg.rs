use itertools::Itertools;
use textwrap::core::display_width;

use super::layout::{Frame, Layout, compute_layout};
use super::{Diagram, DiagramNode};
use crate::sanitize::escape_html;

/// Text is monospaced, so that it can be measured without a font. In pixels:
const NAME_COLUMN: f64 = 7.9;
const SMALL_COLUMN: f64 = 6.7;
const LINE_HEIGHT: f64 = 15.0;
const PADDING: f64 = 8.0;
const MAX_TEXT_WIDTH: f64 = 206.0;
const MIN_TEXT_WIDTH: f64 = 80.0;

struct TextLine {
    class: &'static str,
    text: String,
    width: f64,
}

pub fn render_svg(diagram: &Diagram) -> String {
    let texts = diagram.cards.iter().enumerate().map(|(index, card)| {
        let incoming = diagram.arrows.iter().find(|arrow| arrow.to == index);
        wrap_lines(card, incoming.map(|arrow| arrow.label.as_str()))
    });
    let texts = texts.collect_vec();
    let size = |lines: &Vec<TextLine>| {
        let width = lines.iter().map(|line| line.width).fold(MIN_TEXT_WIDTH, f64::max);
        (width + 2.0 * PADDING, lines.len() as f64 * LINE_HEIGHT + 2.0 * PADDING)
    };
    let positions = compute_layout(&texts.iter().map(size).collect_vec(), &diagram.arrows);
    let arrows = diagram.arrows.iter().zip(&positions.routes).map(|(arrow, route)| {
        let head = if route[0] == arrow.from { "end" } else { "start" };
        let (path, label) = (render_path(route, &positions), escape_html(&arrow.label));
        format!(r#"<path class="arrow" marker-{head}="url(#head)" d="{path}"><title>{label}</title></path>"#)
    });
    let cards = itertools::izip!(&diagram.cards, &texts, &positions.frames)
        .map(|(card, lines, frame)| render_node(card, lines, frame));
    let (width, height, shapes) = (positions.width.ceil(), positions.height.ceil(), arrows.chain(cards).join("\n"));
    format!(
        r#"<svg role="img" aria-label="The attack graph" width="{width}" height="{height}" viewBox="0 0 {width} {height}">
<marker id="head" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto-start-reverse">
<path d="M0 0L8 4L0 8z"/></marker>
{shapes}
</svg>"#
    )
}

/// The label of the `incoming` edge is drawn inside the node, where no edge can cross it.
fn wrap_lines(card: &DiagramNode, incoming: Option<&str>) -> Vec<TextLine> {
    let handled = card.handled.as_ref().map(|handled| format!("✓ {handled}"));
    let parts = [
        ("reached", incoming, SMALL_COLUMN, 2),
        ("name", Some(card.name.as_str()), NAME_COLUMN, 3),
        ("caption", Some(card.caption.as_str()), SMALL_COLUMN, 1),
        ("handled", handled.as_deref(), SMALL_COLUMN, 1),
    ];
    let mut lines = Vec::new();
    for (class, text, column, max_lines) in parts {
        let Some(text) = text else { continue };
        let wrapped = textwrap::wrap(text, (MAX_TEXT_WIDTH / column) as usize);
        for (index, line) in wrapped.iter().enumerate().take(max_lines) {
            let text = if index + 1 == max_lines && wrapped.len() > max_lines {
                format!("{line}…")
            } else {
                line.to_string()
            };
            lines.push(TextLine { class, width: display_width(&text) as f64 * column, text });
        }
    }
    lines
}

fn render_node(card: &DiagramNode, lines: &[TextLine], frame: &Frame) -> String {
    let Frame { centre, top, width, height } = *frame;
    let first = (height - lines.len() as f64 * LINE_HEIGHT) / 2.0 + LINE_HEIGHT - 4.0;
    let text = lines.iter().enumerate().map(|(index, TextLine { class, text, .. })| {
        format!(
            r#"<text class="{class}" x="50%" y="{:.0}">{}</text>"#,
            first + index as f64 * LINE_HEIGHT,
            escape_html(text)
        )
    });
    let geometry = format!(r#"x="{:.0}" y="{top:.0}" width="{width:.0}" height="{height:.0}""#, centre - width / 2.0);
    // The inner svg clips glyphs that are wider than they should be.
    let (state, name, text) = (card.state, escape_html(&card.name), text.collect::<String>());
    format!(r#"<g class="card {state}"><title>{name}</title><rect {geometry} rx="6"/><svg {geometry}>{text}</svg></g>"#)
}

fn render_path(route: &[usize], positions: &Layout) -> String {
    // An edge attaches slightly towards its other endpoint, so that edges do not coincide.
    let port = |frame: &Frame, other: &Frame| {
        let reach = frame.width * 0.35;
        frame.centre + ((other.centre - frame.centre) / 8.0).clamp(-reach, reach)
    };
    let hops = route.iter().map(|&index| &positions.frames[index]).tuple_windows().enumerate();
    let curves = hops.map(|(hop, (upper, lower))| {
        let (start, end, bottom, top) = (port(upper, lower), port(lower, upper), upper.top + upper.height, lower.top);
        let (verb, middle) = (if hop == 0 { 'M' } else { 'L' }, (bottom + top) / 2.0);
        let (leave, arrive) = (bottom + 4.0, top - 8.0);
        format!("{verb}{start:.0} {bottom:.0}V{leave:.0}C{start:.0} {middle:.0} {end:.0} {middle:.0} {end:.0} {arrive:.0}V{top:.0}")
    });
    curves.collect()
}
