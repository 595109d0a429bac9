//! Names and tactics of the MITRE ATT&CK techniques that alerts commonly cite.

use std::sync::LazyLock;

use foldhash::HashMap;
use stair_api::Technique;

static TECHNIQUES: LazyLock<HashMap<&str, (&str, &str)>> = LazyLock::new(|| {
    let (mut tactic, mut techniques) = ("", HashMap::default());
    for line in include_str!("../data/techniques.txt").lines() {
        if let Some(heading) = line.strip_prefix("# ") {
            tactic = heading;
        } else if let Some((id, name)) = line.split_once(' ') {
            techniques.insert(id, (name, tactic));
        }
    }
    techniques
});

/// A sub-technique that is not listed takes its parent's name.
pub(crate) fn get_name_and_tactic(id: &str) -> Option<(&'static str, &'static str)> {
    TECHNIQUES.get(id).or_else(|| TECHNIQUES.get(id.split_once('.')?.0)).copied()
}

pub fn find_technique(id: &str) -> Option<Technique> {
    get_name_and_tactic(id).map(|(name, tactic)| Technique { id: id.into(), name: name.into(), tactic: tactic.into() })
}
