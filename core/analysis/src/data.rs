//! Loads the weights, thresholds and signatures under `data/`. An unknown or missing key is an error.

use std::sync::LazyLock;

static TABLES: LazyLock<toml::Table> = LazyLock::new(|| {
    let files = [
        include_str!("../data/thresholds.toml"),
        include_str!("../data/rules.toml"),
        include_str!("../data/signatures.toml"),
    ];
    files.join("\n").parse().unwrap_or_else(|error| panic!("invalid TOML in the analysis data: {error}"))
});

/// Panics if the table `name` does not match `T`. The data is compiled in, and a test loads every table.
pub fn load_table<T: serde::de::DeserializeOwned>(name: &str) -> T {
    let table = TABLES.get(name).unwrap_or_else(|| panic!("the analysis data has no table [{name}]"));
    table.clone().try_into().unwrap_or_else(|error| panic!("invalid table [{name}] in the analysis data: {error}"))
}

/// Declares the static `PARAMETERS`, which is loaded from the table `$table`, and a test that loads it.
macro_rules! parameters {
    ($table:expr, { $($field:ident: $type:ty,)+ }) => {
        #[derive(serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Parameters { $($field: $type,)+ }

        static PARAMETERS: std::sync::LazyLock<Parameters> =
            std::sync::LazyLock::new(|| $crate::data::load_table($table));

        #[test]
        fn parameters_match_their_table() {
            std::sync::LazyLock::force(&PARAMETERS);
        }
    };
}
pub(crate) use parameters;

/// The log-odds levels that rules compare a score with, and the probabilities that decide a verdict.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scale {
    pub prior: f64,
    pub strong: f64,
    pub fair: f64,
    pub weak: f64,
    pub slight: f64,
    pub confirmed: f64,
    pub suspected: f64,
    pub undecided: f64,
    pub max_unlinked: f64,
}

pub static SCALE: LazyLock<Scale> = LazyLock::new(|| load_table("scale"));

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "unknown field")]
    fn a_table_with_an_unknown_key_is_rejected() {
        load_table::<Scale>("solver");
    }
}
