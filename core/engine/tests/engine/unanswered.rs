//! What nobody answered is neither a refusal nor a mistake. Its escalation is tested with Slack.

use stair_api::*;

use crate::support::*;

fn assert_nothing_learned(fixture: &TestEngine) {
    assert_eq!(fixture.engine.list_experience().unwrap().len(), 0);
    assert_eq!(fixture.engine.list_examples("built-in").unwrap().len(), 0);
}

#[test]
fn an_unanswered_proposal_adds_no_experience_and_is_proposed_again_while_a_rejection_does() {
    let fixture = TestEngine::new(AuthLog::new_compromise());
    let ignored = fixture.get_proposal();
    assert_eq!(fixture.get_proposal().id, ignored.id);
    fixture.submit(Command::Close { incident: fixture.id });
    assert_nothing_learned(&fixture);

    fixture.submit(Command::Resume { incident: fixture.id });
    let again = fixture.get_proposal();
    assert_ne!(again.id, ignored.id);
    assert_eq!(again.steps, ignored.steps);
    assert_nothing_learned(&fixture);

    fixture.submit(Command::Reject { proposal: again.id, reason: String::new() });
    assert_eq!(
        Vec::from_iter(fixture.engine.list_examples("built-in").unwrap().iter().map(|example| example.wrong)),
        [true]
    );
}

#[test]
fn an_unanswered_question_adds_no_experience_even_when_the_incident_is_closed() {
    let fixture = TestEngine::new(AuthLog::from_shared_address());
    fixture.complete_response();
    assert_ne!(fixture.get_view().list_open_questions().count(), 0);
    fixture.submit(Command::Close { incident: fixture.id });
    assert_eq!(fixture.engine.list_experience().unwrap().len(), 0);
    let examples = fixture.engine.list_examples("built-in").unwrap();
    let decided = fixture.get_view().proposals.iter().filter(|proposal| proposal.impact != Impact::None).count();
    assert_eq!(examples.len(), decided);
    assert!(examples.iter().all(|example| !example.wrong));
}
