/// Why a call returned no usable response. Each message is written to follow the model's name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ModelError {
    /// The next call would most likely fail too.
    #[error("is unavailable: {0}")]
    Unavailable(String),
    #[error("refused to answer ({0})")]
    Refused(String),
    #[error("was cut off before it finished (see model.answer_tokens)")]
    Truncated,
    #[error("gave an unusable answer: {0}")]
    Malformed(String),
    #[error("has reached this incident's cap on {0} (model.max_{0})")]
    LimitReached(&'static str),
    #[error("was interrupted")]
    Cancelled,
}
