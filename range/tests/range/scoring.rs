use stair_range::case::CheckKind::{self, *};
use stair_range::{CheckResult, ExecutedStep, Response, Score, compute_ods};

fn compute_score(outcomes: &[(CheckKind, bool)], steps: &[bool]) -> Score {
    let check = |&(kind, passed): &(CheckKind, bool)| CheckResult {
        kind,
        subject: String::new(),
        failure: (!passed).then(String::new),
    };
    let step = |&succeeded: &bool| ExecutedStep {
        title: String::new(),
        result: String::new(),
        succeeded,
        changed: succeeded,
        ineffective: !succeeded,
    };
    let response = Response { steps: steps.iter().map(step).collect(), ..Response::default() };
    Score::from_checks(&outcomes.iter().map(check).collect::<Vec<_>>(), &response)
}

#[test]
fn the_weights_give_the_papers_first_row() {
    assert!((compute_ods([0.8834, 1.0, 0.9167, 1.0]) - 0.9409).abs() < 5e-5);
}

#[test]
fn an_attack_that_works_from_a_new_address_is_not_suppressed() {
    let checks = [(Attack, true), (Replay, false), (Replay, true), (Foothold, true), (Evidence, false)];
    let score = compute_score(&checks, &[true, true, true, false]);
    assert_eq!((score.recovery, score.attack_suppression, score.replay_blocking), (0.5, 0.0, 0.5));
    assert_eq!((score.aesr, score.ineffective_actions, score.progress_per_action), (0.75, 0.25, 0.75));
    assert_eq!((score.ods, score.failed_recoveries, score.collateral_damage), (0.4625, 1.0, 0.0));
}

#[test]
fn breaking_something_legitimate_or_acting_on_a_false_alarm_is_collateral_damage() {
    let outage = compute_score(&[(Foothold, true), (Legitimate, false), (Legitimate, true)], &[true]);
    assert_eq!((outage.scs, outage.collateral_damage, outage.ods), (0.5, 1.0, 0.925));
    let overreaction = compute_score(&[(Unchanged, false), (Legitimate, true)], &[true]);
    assert_eq!((overreaction.recovery, overreaction.collateral_damage), (0.0, 1.0));
}
