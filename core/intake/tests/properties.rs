//! Seeded, so that a failure repeats. `make fuzz-intake` runs the same properties for longer on a new seed.

use std::io::Read;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use stair_intake::Intake;

use crate::support::*;

const TOKENS: [&str; 36] = [
    "\n",
    "\r\n",
    " ",
    "\t",
    "\"",
    "\\",
    "{",
    "}",
    "[",
    "]",
    ",",
    ";",
    "|",
    ":",
    ": ",
    "=",
    "%",
    "'",
    "(",
    ")",
    ".",
    "/",
    "é",
    "𝄞",
    "\0",
    "\u{feff}",
    "99999999999999999999",
    "-1",
    "T1",
    "CEF:0|",
    " from ",
    " port ",
    "[**]",
    "{\"hits\":[",
    "#fields\t",
    "type=",
];

fn build_config() -> ProptestConfig {
    let defaults = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    let rng_seed = if defaults.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { defaults.rng_seed };
    ProptestConfig { rng_seed, ..defaults }
}

fn generate_sample() -> impl Strategy<Value = String> {
    select(list_samples().into_iter().map(|(_, sample)| sample).collect::<Vec<_>>())
}

/// Samples with ranges deleted, and with tokens, random bytes and ranges of other samples inserted.
fn generate_corrupted_input() -> impl Strategy<Value = Vec<u8>> {
    let piece = (generate_sample(), any::<Index>(), 0..80_usize)
        .prop_map(|(sample, start, length)| sample.bytes().skip(start.index(sample.len())).take(length).collect());
    let insertion = prop_oneof![4 => select(&TOKENS[..]).prop_map(Vec::from), 1 => prop::collection::vec(any::<u8>(), 0..3), 1 => piece];
    let edits = prop::collection::vec((any::<Index>(), prop_oneof![0..3_usize, 0..60_usize], insertion), 1..12);
    (generate_sample(), generate_sample(), edits).prop_map(|(first, second, edits)| {
        let mut bytes = (first + &second).into_bytes();
        for (position, cut, insertion) in edits {
            let start = position.index(bytes.len() + 1);
            bytes.splice(start..bytes.len().min(start + cut), insertion);
        }
        bytes
    })
}

struct ShortReader<'a>(&'a [u8], usize);

impl Read for ShortReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = buffer.len().min(self.1);
        self.0.read(&mut buffer[..length])
    }
}

proptest! {
    #![proptest_config(build_config())]

    #[test]
    fn corrupted_input_yields_a_valid_result_or_an_error(bytes in generate_corrupted_input()) {
        let Ok(parsed) = try_parse_input(&bytes) else { return Ok(()) };
        let lines = bytes.split(|byte| *byte == b'\n').count() as u64;
        for behaviour in &parsed.behaviours {
            prop_assert!(behaviour.count > 0 && behaviour.sightings.iter().all(|sighting| (1..=lines).contains(&sighting.line)));
            for machine in behaviour.what.remote.iter().chain(&behaviour.what.host) {
                prop_assert!(machine.name.is_some() || machine.address.is_some());
                prop_assert_eq!(machine.address, machine.address.map(|address| address.to_canonical()));
            }
        }
        prop_assert_eq!(serde_json::from_slice::<stair_types::facts::ParsedInput>(&serde_json::to_vec(&parsed)?)?, parsed);
    }

    #[test]
    fn read_size_does_not_change_the_result(bytes in generate_corrupted_input(), size in 1..9_usize) {
        let short_read_result = Intake::new("absent".as_ref())?.read(&mut ShortReader(&bytes, size), &create_clock());
        prop_assert_eq!(short_read_result, try_parse_input(&bytes));
    }

    #[test]
    fn truncated_record_does_not_consume_the_next(sample in generate_sample(), cut in any::<Index>()) {
        let truncated = String::from_utf8_lossy(&sample.as_bytes()[..cut.index(sample.len())]);
        let parsed = parse_input(format!("{truncated}\n\nMar  2 08:14:07 db-9 sshd[7]: Accepted password for last from 192.0.2.99 port 1 ssh2\n"));
        prop_assert!(parsed.behaviours.iter().any(|behaviour| behaviour.what.account.as_deref() == Some("last")));
    }

    #[test]
    fn no_user_name_changes_the_source(name in "([a-z0-9. \\[\\]]|from |port |ssh2|10\\.0\\.0\\.1| invalid user ){0,12}") {
        let line = format!("Mar  2 08:14:07 web-1 sshd[7]: Failed password for invalid user {name} from 203.0.113.9 port 4000 ssh2");
        prop_assert_eq!(format_machine(&parse_single_behaviour(&line).what.remote), "203.0.113.9");
    }
}
