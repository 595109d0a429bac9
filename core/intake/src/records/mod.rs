//! Decoders for formats whose records are named fields. Mappings say what the fields mean.

pub mod envelope;
mod fields;
pub mod json;
pub mod labelled;
pub mod pairs;
mod table;
mod unpack;
pub mod xml;

pub use fields::{FieldPath, FieldView, Fields, KeyFilter};
pub use table::{HeaderDetector, Row, Table};
