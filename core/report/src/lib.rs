//! The post-mortem report and the exports of an incident, all built from views.

mod document;
mod excerpts;
pub mod export;
mod graph;
mod html;
mod markdown;
mod postmortem;
mod sanitize;

use stair_api::Incident;

pub use excerpts::Excerpts;

pub fn render_markdown(incident: &Incident) -> String {
    markdown::render_document(&postmortem::compose_document(incident, &postmortem::ExcerptMap::new()))
}

/// A self-contained page without scripts. Its citations link to the lines in `excerpts`.
pub fn render_html(incident: &Incident, excerpts: &Excerpts) -> String {
    html::render_document(&postmortem::compose_document(incident, &excerpts.0))
}
