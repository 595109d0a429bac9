//! Semantic similarity, from a server with OpenAI's embeddings API.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::json;
use stair_config::Embeddings;

use crate::http::Endpoint;
use crate::prompt::sanitize_line;
use crate::{ModelError, providers};

/// Small embedding models refuse more than 512 tokens.
const MAX_TEXT_CHARS: usize = 480;

pub struct Embedder {
    endpoint: Endpoint,
    name: String,
}

#[derive(Deserialize)]
struct Embedding {
    index: usize,
    embedding: Vec<f64>,
}

impl Embedder {
    pub fn new(settings: &Embeddings, timeout: Duration) -> Self {
        let key = settings.api_key_env.clone();
        let endpoint = Endpoint::new(&settings.base_url, "embeddings", key, providers::add_bearer_token, timeout);
        Self { endpoint, name: settings.name.clone() }
    }

    pub fn compute_similarities(
        &self,
        query: &str,
        texts: &[String],
        cancelled: &AtomicBool,
    ) -> Result<Vec<f64>, ModelError> {
        let input = [query].into_iter().chain(texts.iter().map(String::as_str));
        let input = input.map(|text| sanitize_line(text, MAX_TEXT_CHARS)).collect_vec();
        let reply = self.endpoint.post(&json!({ "model": self.name, "input": input }), cancelled)?;
        let vectors = Vec::<Embedding>::deserialize(&reply["data"]).ok().filter(|found| found.len() == input.len());
        let mut vectors =
            vectors.ok_or_else(|| ModelError::Malformed("there is not one vector for each text".into()))?;
        vectors.sort_by_key(|vector| vector.index);
        Ok(vectors[1..]
            .iter()
            .map(|vector| compute_cosine_similarity(&vectors[0].embedding, &vector.embedding))
            .collect())
    }
}

fn compute_cosine_similarity(a: &[f64], b: &[f64]) -> f64 {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    Some(dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()).filter(|cosine| cosine.is_finite()).unwrap_or_default()
}
