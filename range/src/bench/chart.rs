//! Each responder's ODS as a bar of its four weighted parts.

use super::Summary;
use crate::score::WEIGHTS;

/// These stay distinct for colour-blind readers.
const PARTS: [(&str, &str); 4] =
    [("Recovery", "#0072b2"), ("AttackSup", "#56b4e9"), ("AESR", "#e69f00"), ("SCS", "#009e73")];
const LEFT_MARGIN: f64 = 180.0;
const BAR_LENGTH: f64 = 500.0;
const TOP_MARGIN: f64 = 70.0;
const ROW_HEIGHT: f64 = 26.0;

/// An SVG document.
pub fn render_chart(summaries: &[Summary]) -> String {
    let text = |x: f64, y: f64, anchor: &str, label: &str| {
        format!(r#"<text x="{x:.1}" y="{y}" text-anchor="{anchor}">{label}</text>"#)
    };
    let bar = |x: f64, y: f64, width: f64, height: f64, colour: &str| {
        format!(r#"<rect x="{x:.1}" y="{y}" width="{width:.1}" height="{height}" fill="{colour}"/>"#)
    };
    let bottom = TOP_MARGIN + ROW_HEIGHT * summaries.len() as f64;
    let (width, height) = (LEFT_MARGIN + BAR_LENGTH + 60.0, bottom + 30.0);
    let runs = summaries.first().map_or(0, |summary| summary.runs);
    let mut shapes = vec![
        bar(0.0, 0.0, width, height, "#fff"),
        text(LEFT_MARGIN, 24.0, "start", &format!("Overall defence score, mean of {runs} runs on Stair's own range")),
    ];
    for (index, (name, colour)) in PARTS.into_iter().enumerate() {
        let x = LEFT_MARGIN + 130.0 * index as f64;
        shapes.push(bar(x, 39.0, 12.0, 12.0, colour));
        shapes.push(text(x + 17.0, 50.0, "start", &format!("{:.2} {name}", f64::from(WEIGHTS[index]) / 100.0)));
    }
    for tick in [0.0, 0.25, 0.5, 0.75, 1.0] {
        shapes.push(bar(LEFT_MARGIN + BAR_LENGTH * tick, TOP_MARGIN - 6.0, 1.0, bottom - TOP_MARGIN + 6.0, "#ddd"));
        shapes.push(text(LEFT_MARGIN + BAR_LENGTH * tick, bottom + 16.0, "middle", &tick.to_string()));
    }
    for (row, Summary { responder, score, .. }) in summaries.iter().enumerate() {
        let (mut x, y) = (LEFT_MARGIN, TOP_MARGIN + ROW_HEIGHT * row as f64);
        shapes.push(text(LEFT_MARGIN - 8.0, y + 14.0, "end", responder.get_title()));
        for ((part, weight), (_, colour)) in score.get_components().into_iter().zip(WEIGHTS).zip(PARTS) {
            let length = BAR_LENGTH * part * f64::from(weight) / 100.0;
            shapes.push(bar(x, y, length, 18.0, colour));
            x += length;
        }
        shapes.push(text(x + 6.0, y + 14.0, "start", &format!("{:.3}", score.ods)));
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" font-family=\"sans-serif\" \
         font-size=\"13\">\n{}\n</svg>\n",
        shapes.join("\n")
    )
}
