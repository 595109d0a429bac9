use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use url::Url;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Model {
    pub provider: Provider,
    /// Needed for `openai-compatible`. The other providers have their own.
    pub base_url: Option<ApiUrl>,
    pub name: String,
    /// The environment variable that holds the key.
    pub api_key_env: Option<String>,
    /// Sent only if it is set, since some models refuse it.
    #[serde(default, deserialize_with = "deserialize_optional_in_range::<_, 0, 2>")]
    pub temperature: Option<f64>,
    /// N: how many candidates are generated at once.
    #[serde(default = "get_default_number::<3>", deserialize_with = "deserialize_in_range::<_, _, 1, 16>")]
    pub candidates: u32,
    /// β: how quickly disagreement between lookaheads lowers the consistency. The default is 0.9.
    #[serde(default, deserialize_with = "deserialize_optional_in_range::<_, 0, 100>")]
    pub sensitivity: Option<f64>,
    /// γ, in place of the default of 0.9 and of any calibration.
    #[serde(default, deserialize_with = "deserialize_optional_in_range::<_, 0, 1>")]
    pub threshold: Option<f64>,
    /// How often candidates are generated again with feedback before the built-in reasoner takes over.
    #[serde(default = "get_default_number::<2>", deserialize_with = "deserialize_in_range::<_, _, 0, 20>")]
    pub feedback_rounds: u32,
    /// An abstention that no check or rehearsal can inform waits for a person, even in an unattended run.
    #[serde(default)]
    pub ask_people: bool,
    /// The most that one prompt holds.
    #[serde(
        default = "get_default_number::<4000>",
        deserialize_with = "deserialize_in_range::<_, _, 1000, 1_000_000>"
    )]
    pub prompt_tokens: u32,
    /// The most that one answer holds, any reasoning included.
    #[serde(default = "get_default_number::<4000>", deserialize_with = "deserialize_in_range::<_, _, 16, 1_000_000>")]
    pub answer_tokens: u32,
    /// For one call with its retries.
    #[serde(default = "get_default_number::<60>", deserialize_with = "deserialize_in_range::<_, _, 1, 3600>")]
    pub timeout_seconds: u32,
    /// For one incident.
    #[serde(default = "get_default_number::<150>")]
    pub max_calls: u32,
    /// For one incident, in and out together.
    #[serde(default = "get_default_number::<500_000>")]
    pub max_tokens: u32,
    /// With it, reports state the cost.
    pub prices: Option<Prices>,
    /// With it, experience is also ranked by meaning.
    pub embeddings: Option<Embeddings>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Provider {
    OpenaiCompatible,
    Openai,
    Anthropic,
    Deepseek,
    Ollama,
}

/// In US dollars for a million tokens.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    #[serde(deserialize_with = "deserialize_in_range::<_, _, 0, 100_000>")]
    pub input: f64,
    #[serde(deserialize_with = "deserialize_in_range::<_, _, 0, 100_000>")]
    pub output: f64,
}

/// A server with OpenAI's embeddings API.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Embeddings {
    pub base_url: ApiUrl,
    pub name: String,
    /// The environment variable that holds the key.
    pub api_key_env: Option<String>,
}

/// An `http://` or `https://` address. With no path it means `/v1`.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct ApiUrl(Url);

impl ApiUrl {
    pub fn build_endpoint(&self, operation: &str) -> Url {
        let mut url = self.0.clone();
        let base = Some(self.0.path().trim_end_matches('/')).filter(|path| !path.is_empty());
        url.set_path(&format!("{}/{operation}", base.unwrap_or("/v1")));
        url
    }

    pub fn is_loopback(&self) -> bool {
        crate::server::is_loopback(&self.0)
    }
}

impl TryFrom<String> for ApiUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match Url::parse(&text).ok().filter(|url| ["http", "https"].contains(&url.scheme())) {
            Some(url) if url.username().is_empty() && url.password().is_none() => Ok(Self(url)),
            Some(_) => Err("the URL must not contain credentials; set api_key_env instead"),
            None => Err("expected a URL such as http://127.0.0.1:8080/v1"),
        }
    }
}

fn get_default_number<const VALUE: u32>() -> u32 {
    VALUE
}

fn deserialize_in_range<'de, D: Deserializer<'de>, T, const MIN: u32, const MAX: u32>(
    deserializer: D,
) -> Result<T, D::Error>
where
    T: Deserialize<'de> + Into<f64> + Copy,
{
    let value = T::deserialize(deserializer)?;
    let is_in_range = (f64::from(MIN)..=f64::from(MAX)).contains(&value.into());
    is_in_range.then_some(value).ok_or_else(|| D::Error::custom(format!("expected a number from {MIN} to {MAX}")))
}

fn deserialize_optional_in_range<'de, D: Deserializer<'de>, const MIN: u32, const MAX: u32>(
    deserializer: D,
) -> Result<Option<f64>, D::Error> {
    deserialize_in_range::<_, _, MIN, MAX>(deserializer).map(Some)
}
