//! A compromise is found at any position in any amount of noise.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use stair_api::*;
use stair_intake::limits::Limits;

use crate::correlation::*;
use crate::support::build_actor;

/// The generated noise ranges from none to several times each of these.
const SMALL_LIMITS: Limits = Limits {
    detailed_behaviours: 10,
    context_behaviours: 40,
    essential_behaviours: 60,
    complete_sightings: 50,
    preferred_sightings: 10,
    attack_sample_bytes: 500,
};
const FAILURE_COUNT: usize = 6;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Noise {
    Guessers,
    UnknownAccounts,
    WebClients,
    WebAttacks,
    Alerts,
    Colleagues,
    /// More failures by the attacker, before and after its login.
    Attacker,
}

const NOISE_KINDS: [Noise; 7] = [
    Noise::Guessers,
    Noise::UnknownAccounts,
    Noise::WebClients,
    Noise::WebAttacks,
    Noise::Alerts,
    Noise::Colleagues,
    Noise::Attacker,
];

fn format_noise(kind: Noise, index: usize, second: usize) -> String {
    let (source, host) = (format!("198.18.{}.{}", index / 250, index % 250 + 1), format!("web-{}", 1 + index % 3));
    let timestamp = format_timestamp(second);
    let format_request = |request: String| {
        format!("{source} - - [{}] \"{request} HTTP/1.1\" 200 5\n", timestamp.strftime("%d/%b/%Y:%H:%M:%S +0000"))
    };
    match kind {
        Noise::Guessers => format_attempt(second, &host, "Failed", "root", &source),
        Noise::UnknownAccounts => {
            format_attempt(second, &host, "Failed", &format!("invalid user u{index}"), "198.51.100.7")
        }
        Noise::WebClients => format_request(format!("POST /page-{index}.php")),
        Noise::WebAttacks => format_request(format!("GET /?id={index}'%20union%20select%201--")),
        Noise::Alerts => {
            format!("{timestamp} [**] [1:2:3] ET SCAN Nmap [**] [Priority: 3] {{TCP}} {source}:50000 -> 10.0.0.5:80\n")
        }
        Noise::Colleagues => format_attempt(second, &host, "Accepted", "ops", &format!("192.0.2.{}", 1 + index % 4)),
        Noise::Attacker => format_attempt(second, "web-1", "Failed", "deploy", ATTACKER),
    }
}

/// Inserts a failure before the noise line at each of `positions`, and the login at the highest.
/// Returns the lines and the index of the login.
fn build_log(noise: &[Noise], mut positions: Vec<usize>, interval_seconds: usize) -> (Vec<String>, usize) {
    positions.sort_unstable();
    let (mut lines, mut login_index) = (Vec::new(), 0);
    let mut positions = positions.into_iter().peekable();
    for index in 0..=noise.len() {
        while positions.next_if_eq(&index).is_some() {
            let outcome = if positions.peek().is_some() { "Failed" } else { "Accepted" };
            login_index = lines.len();
            lines.push(format_attempt(lines.len() * interval_seconds, "web-1", outcome, "deploy", ATTACKER));
        }
        if let Some(kind) = noise.get(index) {
            lines.push(format_noise(*kind, index, lines.len() * interval_seconds));
        }
    }
    (lines, login_index)
}

fn generate_log() -> impl Strategy<Value = (Vec<String>, usize)> {
    let kinds = prop::collection::vec(select(&NOISE_KINDS[..]), 1..5);
    let positions = prop::collection::vec(any::<Index>(), FAILURE_COUNT + 1);
    (kinds, prop_oneof![0..40_usize, 40..400_usize], positions, select(&[1_usize, 200][..])).prop_map(
        |(kinds, line_count, positions, interval_seconds)| {
            let noise: Vec<_> = kinds.into_iter().cycle().take(line_count).collect();
            let positions = positions.iter().map(|position| position.index(line_count + 1)).collect();
            build_log(&noise, positions, interval_seconds)
        },
    )
}

fn open_file(limits: Limits, lines: &[String]) -> Receiver {
    let receiver = Receiver::new(limits);
    let sources = vec![EvidenceSource::from_bytes("mixed.log", lines.concat())];
    receiver.engine.ingest_sources(&build_actor("lead"), IngestDestination::New, sources).unwrap();
    receiver
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, failure_persistence: None, max_shrink_iters: 50, ..ProptestConfig::default() })]

    #[test]
    fn a_compromise_is_found_in_one_file((lines, _) in generate_log()) {
        prop_assert!(open_file(SMALL_LIMITS, &lines).find_compromise().is_some());
    }

    /// Before the post with the login, all incidents may be closed or called false alarms.
    #[test]
    fn a_compromise_is_found_across_posts(
        (lines, login_index) in generate_log(),
        post_count in 1..16_usize,
        closes_as_false_alarm in any::<Option<bool>>(),
    ) {
        let (receiver, post_length) = (Receiver::new(SMALL_LIMITS), lines.len().div_ceil(post_count));
        for (post_index, post) in lines.chunks(post_length).enumerate() {
            if let Some(is_false_alarm) = closes_as_false_alarm.filter(|_| post_index == login_index / post_length) {
                receiver.close_incidents(is_false_alarm);
            }
            receiver.post_alerts(post.concat());
        }
        prop_assert!(receiver.find_compromise().is_some());
    }
}

#[test]
fn a_compromise_is_found_above_the_default_limits_and_the_gap_is_stated() {
    let line_count = Limits::default().context_behaviours + 2000;
    let positions = (0..FAILURE_COUNT).chain([line_count]).collect();
    let (lines, _) = build_log(&vec![Noise::Guessers; line_count], positions, 1);
    let incident = open_file(Limits::default(), &lines).find_compromise().unwrap();
    assert_eq!(incident.coverage_gaps.len(), 1, "{:?}", incident.coverage_gaps);
}
