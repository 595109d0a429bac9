//! Language model clients: prompts, schemas, providers and usage limits. It does not depend on the incident graph.

mod client;
mod embeddings;
mod error;
mod http;
pub mod prompt;
mod providers;
pub mod responses;
mod schema;

pub use client::{Client, ModelSession};
pub use error::ModelError;
