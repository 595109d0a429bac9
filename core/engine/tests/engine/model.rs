//! The model reasoner against a scripted server on loopback.

use std::io::Read;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use stair_api::*;
use stair_fake_model::{FakeModel, Reply, Request};

use crate::support::{AuthLog, TestEngine, list_blocked_addresses};

/// Takes the first tool, which is the first that the open goals call for.
fn build_valid_response(request: &Request) -> Value {
    match request.list_first_tool_calls().first() {
        Some(first) => json!({ "justification": "It is the source", "steps": [first] }),
        None if request.expects_property("focus") => {
            json!({ "focus": request.get_schema()["properties"]["focus"]["enum"][0] })
        }
        None => json!({ "steps_left": 1 }),
    }
}

/// Valid responses, whose lookaheads are inconsistent until the prompt contains `hint`.
fn start_inconsistent_model(hint: &'static str) -> FakeModel {
    let predictions = AtomicUsize::new(0);
    FakeModel::start(move |request| {
        match request.expects_property("steps_left") && !request.get_prompt().contains(hint) {
            true => json!({ "steps_left": ([10, 12, 11][predictions.fetch_add(1, Ordering::Relaxed) % 3]) }).into(),
            false => build_valid_response(request).into(),
        }
    })
}

fn start_proposing_model(steps: Value) -> FakeModel {
    FakeModel::start(move |request| {
        if request.expects_property("steps") { json!({ "steps": steps }) } else { build_valid_response(request) }.into()
    })
}

fn create_engine(model: &FakeModel, settings: &str) -> TestEngine {
    TestEngine::with_config(
        &format!("description = 'A web shop'\n{}", model.format_config(settings)),
        AuthLog::new_compromise(),
    )
}

fn request_plan(fixture: &TestEngine) -> Plan {
    let Outcome::Planned(plan) = fixture.submit(Command::Plan { incident: fixture.id }) else { panic!("not a plan") };
    *plan
}

fn list_candidate_prompts(model: &FakeModel) -> Vec<String> {
    model.list_requests().iter().filter(|request| request.expects_property("steps")).map(Request::get_prompt).collect()
}

fn get_notice(proposal: &Proposal) -> &str {
    proposal.deliberation.notice.as_deref().unwrap_or_default()
}

#[test]
fn a_consistent_model_routes_and_proposes_and_the_exchange_is_kept() {
    let model = FakeModel::start(|request| build_valid_response(request).into());
    let fixture = create_engine(&model, "");
    let proposal = fixture.get_proposal();
    assert_eq!((proposal.deliberation.reasoner.as_str(), proposal.deliberation.consistency), ("scripted", 1.0));
    assert_eq!(list_blocked_addresses(&proposal.steps), ["203.0.113.9"]);
    assert!(proposal.steps[0].reason.contains("It is the source"));

    let prompt = &list_candidate_prompts(&model)[0];
    for part in ["A web shop", "containment agent", "203.0.113.9", "Contain the attacker", "block_address("] {
        assert!(prompt.contains(part), "no {part} in {prompt}");
    }
    assert!(!prompt.contains("192.0.2.1"), "the administrator is no part of the incident");

    let view = fixture.get_view();
    let kept = view.evidence.iter().find(|evidence| evidence.kind == EvidenceKind::ModelExchange).unwrap();
    let mut transcript = String::new();
    fixture.engine.open_evidence(&kept.sha256, EvidenceForm::Text).unwrap().read_to_string(&mut transcript).unwrap();
    assert_eq!(serde_json::from_str::<Vec<Value>>(&transcript).unwrap().len(), 7);
    assert_eq!((view.model_usage.calls, view.model_usage.input_tokens), (7, 700));
    assert_eq!(fixture.open_second_engine().get_incident(fixture.id).unwrap(), view);
    assert_eq!(model.list_requests().len(), 7, "replay calls no model");
}

#[test]
fn what_is_done_leaves_the_schema_and_enters_the_memory() {
    let model = FakeModel::start(|request| build_valid_response(request).into());
    let fixture = create_engine(&model, "");
    fixture.submit(Command::DoneByHand { proposal: fixture.get_proposal().id });
    assert_eq!(fixture.get_proposal().capability, "lock_account");
    let last = model.list_requests().into_iter().rfind(|request| request.expects_property("steps")).unwrap();
    assert!(!last.get_schema().to_string().contains("block_address"));
    assert!(
        last.get_prompt().contains("Your actions so far, newest first:\n- Block 203.0.113.9"),
        "{}",
        last.get_prompt()
    );
    fixture.complete_response();
    assert_eq!(fixture.get_view().summary.status, Status::Recovered);
}

#[test]
fn the_router_chooses_but_cannot_evict_before_the_evidence_is_kept() {
    let routing = |focus: &'static str| {
        let model = FakeModel::start(move |it| {
            if it.expects_property("focus") { json!({ "focus": focus }) } else { build_valid_response(it) }.into()
        });
        create_engine(&model, "").get_proposal().deliberation.stage
    };
    assert_eq!(routing("preserve"), Stage::Preservation);
    assert_eq!(routing("evict"), Stage::Containment);
}

#[test]
fn candidates_and_lookaheads_are_asked_for_at_once() {
    let all_nine = Barrier::new(9);
    let model = FakeModel::start(move |request| {
        if !request.expects_property("focus") {
            all_nine.wait();
        }
        build_valid_response(request).into()
    });
    assert_eq!(create_engine(&model, "candidates = 9").get_proposal().deliberation.candidates[0].votes, 9);
}

#[test]
fn an_abstention_is_refined_by_a_persons_note() {
    let model = start_inconsistent_model("purple");
    let fixture = create_engine(&model, "");
    let abstained = request_plan(&fixture);
    assert_eq!(abstained.outcome, PlanOutcome::Abstained);
    assert!((abstained.deliberation.consistency - 0.5488).abs() < 5e-5);
    assert_eq!(request_plan(&fixture).question, abstained.question);
    assert_eq!(list_candidate_prompts(&model).len(), 3, "nothing is asked again until there is feedback");

    fixture.submit_feedback("The purple team says to go ahead");
    assert_eq!(request_plan(&fixture).proposal.unwrap().deliberation.reasoner, "scripted");
    assert_eq!(fixture.get_view().list_open_questions().count(), 0);
    assert!(list_candidate_prompts(&model)[3].contains("Your predictions differed: 10, 11 and 12"));
}

#[test]
fn when_the_rounds_run_out_the_built_in_reasoner_plans_and_notes_have_rounds_of_their_own() {
    let model = start_inconsistent_model("purple");
    let fixture = create_engine(&model, "");
    assert_eq!(request_plan(&fixture).outcome, PlanOutcome::Abstained);
    let proposal = fixture.get_proposal();
    assert!(
        proposal.deliberation.reasoner == "built-in" && get_notice(&proposal).contains("in 3 rounds"),
        "{proposal:?}"
    );
    assert_eq!(list_candidate_prompts(&model).len(), 9);
    assert_eq!(fixture.get_view().notices, [get_notice(&proposal)]);

    for note in 0..4 {
        fixture.submit_feedback(&format!("Think harder, take {note}"));
        assert_eq!(fixture.get_proposal().deliberation.reasoner, "built-in");
    }
    assert_eq!(list_candidate_prompts(&model).len(), 15);
    fixture.submit(Command::Replan { incident: fixture.id });
    fixture.submit_feedback("purple");
    assert_eq!(fixture.get_proposal().deliberation.reasoner, "scripted");
}

#[test]
fn with_ask_people_an_abstention_waits_and_nothing_precedes_it() {
    let model = start_inconsistent_model("purple");
    let fixture = create_engine(&model, "ask_people = true");
    assert_eq!([(); 2].map(|()| fixture.advance_response().outcome), [PlanOutcome::Abstained; 2]);
    assert!(fixture.get_view().proposals.is_empty());
    fixture.submit_feedback("purple");
    assert_eq!(fixture.get_proposal().deliberation.stage, Stage::Containment);
}

#[test]
fn nothing_that_the_evidence_does_not_support_is_proposed_at_any_threshold() {
    let block = |address: &str| json!({ "tool": "block_address", "host": "web-1", "addresses": [address] });
    let answers = [
        json!([block("192.0.2.1")]),
        json!([block("0.0.0.0/0")]),
        json!([block("203.0.113.9"), { "tool": "remove_account", "host": "web-1", "accounts": ["deploy"] }]),
        json!([{ "tool": "block_address", "host": "db-9", "addresses": ["*"] }]),
        json!([{ "tool": "sh", "command": "reboot" }]),
        json!([]),
    ];
    for steps in answers {
        let model = start_proposing_model(steps.clone());
        let proposal = create_engine(&model, "threshold = 0").get_proposal();
        assert_eq!(proposal.deliberation.reasoner, "built-in", "{steps}");
        assert_eq!(list_blocked_addresses(&proposal.steps), ["203.0.113.9"]);
    }
}

#[test]
fn contradicting_candidates_lower_the_consistency_though_their_lookaheads_are_equal() {
    let drawn = AtomicUsize::new(0);
    let model = FakeModel::start(move |request| match request.expects_property("steps") {
        true => {
            let address = ["203.0.113.9", "203.0.113.9", "203.0.113.10"][drawn.fetch_add(1, Ordering::Relaxed) % 3];
            json!({ "steps": [{ "tool": "block_address", "host": "web-1", "addresses": [address] }] }).into()
        }
        false => build_valid_response(request).into(),
    });
    let log = AuthLog::new_compromise().with_failures(30, "root", "203.0.113.10");
    let deliberation = request_plan(&TestEngine::with_config(&model.format_config(""), log)).deliberation;
    assert!((deliberation.consistency - 2.5 / 3.0).abs() < 1e-9, "{deliberation:?}");
    assert_eq!(list_blocked_addresses(&deliberation.candidates[0].steps), ["203.0.113.9"]);
    assert!(deliberation.candidates[1].objections[0].contains("another way"));
}

#[test]
fn a_manual_step_in_the_models_words_runs_only_if_a_person_chooses_it() {
    let model = start_proposing_model(json!([{ "tool": "manual_step", "text": "Phone the owner of deploy" }]));
    let fixture = create_engine(&model, "");
    let proposal = fixture.get_proposal();
    assert_eq!(proposal.capability, "block_address");
    let candidates = &proposal.deliberation.candidates;
    let candidate = candidates.iter().position(|candidate| candidate.title.contains("Phone the owner")).unwrap();
    fixture.submit(Command::Choose { proposal: proposal.id, candidate });
    let chosen = fixture.get_proposal();
    assert!(chosen.steps[0].manual && chosen.steps[0].reason.contains("nothing has checked"));
}

#[test]
fn a_failing_model_is_named_and_not_waited_for_again() {
    let model = FakeModel::start(|_| Reply::Raw(401, Vec::new(), json!({ "error": { "message": "bad key" } })));
    let fixture = create_engine(&model, "");
    assert!(get_notice(&fixture.get_proposal()).contains("scripted is unavailable: HTTP 401, bad key"));
    fixture.complete_response();
    let view = fixture.get_view();
    assert_eq!((view.summary.status, model.list_requests().len()), (Status::Recovered, 1));
    assert!(view.notices[0].contains("HTTP 401"));
}

#[test]
fn a_refusal_is_not_repeated_and_a_cap_holds() {
    let refusal = json!({ "choices": [{ "message": { "refusal": "No cyber" }, "finish_reason": "stop" }] });
    let model = FakeModel::start(move |_| Reply::Raw(200, Vec::new(), refusal.clone()));
    assert!(get_notice(&create_engine(&model, "").get_proposal()).contains("refused to answer (No cyber)"));
    assert_eq!(list_candidate_prompts(&model).len(), 3);

    let model = start_inconsistent_model("purple");
    let fixture = create_engine(&model, "max_calls = 15");
    fixture.complete_response();
    assert_eq!((fixture.get_view().summary.status, model.list_requests().len()), (Status::Recovered, 13));
    assert!(fixture.get_view().notices[0].contains("model.max_calls"));
}

#[test]
fn prompts_keep_to_the_budget_and_hold_no_secret_at_any_size() {
    for budget in [1000, 4000] {
        let model = start_inconsistent_model("purple");
        let sources = (0..250).map(|number| format!("198.51.100.{number}"));
        let log = sources.fold(AuthLog::new_compromise(), |log, source| log.with_failures(12, "root", &source));
        let config = format!("description = '{}'\n", "Long. ".repeat(5000));
        let fixture =
            TestEngine::with_config(&(config + &model.format_config(&format!("prompt_tokens = {budget}"))), log);
        fixture.submit_feedback(&format!("The vault's password is Tr0ub4dor and {}", "so on ".repeat(300)));
        assert_eq!(list_blocked_addresses(&fixture.get_proposal().steps).len(), 251);
        for prompt in model.list_requests().iter().map(Request::get_prompt) {
            assert!(
                stair_model::prompt::estimate_tokens(&prompt) <= budget && !prompt.contains("Tr0ub4dor"),
                "{prompt}"
            );
        }
        assert!(list_candidate_prompts(&model)[0].contains("The vault's password is ***"));
    }
}

#[test]
fn entities_from_prose_must_occur_in_it_and_are_only_ever_suspected() {
    let entities = [
        ("affected_host", "atlas"),
        ("affected_account", "mwong"),
        ("attacker_address", "198.51.100.77"),
        ("attacker_address", "203.0.113.5"),
        ("attacker_address", "198.51.100.8"),
        ("affected_host", "203.0.113.50"),
    ];
    let entities = entities.map(|(kind, name)| json!({ "kind": kind, "name": name }));
    let model = FakeModel::start(move |it| {
        if it.expects_property("entities") { json!({ "entities": entities }) } else { build_valid_response(it) }.into()
    });
    let fixture = create_engine(&model, "");
    let report = "We saw an attack from 203.0.113.50 tonight.\nIt seems atlas is slow since mwong signed in.\n\
                  The printer at 198.51.100.8 is fine.";
    fixture.add_source(EvidenceSource::from_bytes("ticket.txt", report));
    fixture.complete_response();

    let view = fixture.get_view();
    assert_eq!(
        ["atlas", "mwong", "198.51.100.8"].map(|name| fixture.get_disposition(name)),
        [Disposition::Suspected; 3]
    );
    assert!(view.nodes.iter().all(|node| !["198.51.100.77", "203.0.113.5"].contains(&node.name.as_str())));
    let steps: Vec<_> = view.actions.iter().map(|action| action.step.clone()).collect();
    assert!(
        list_blocked_addresses(&steps).contains(&"203.0.113.50".into())
            && !list_blocked_addresses(&steps).contains(&"198.51.100.8".into())
    );
    assert_eq!(model.list_requests().iter().filter(|request| request.expects_property("entities")).count(), 1);
}

#[test]
fn calibration_learns_from_abstentions_as_well_as_proposals_and_holds_for_one_reasoner() {
    let model = start_inconsistent_model("purple");
    let fixture = create_engine(&model, "");
    let (engine, reasoner) = (&fixture.engine, fixture.engine.get_reasoner_key());
    let proposal = fixture.get_proposal();
    assert!(engine.list_examples(reasoner).unwrap().is_empty(), "silence teaches nothing");
    fixture.submit(Command::Reject { proposal: proposal.id, reason: String::new() });
    fixture.submit(Command::DoneByHand { proposal: fixture.get_proposal().id });
    let verdicts: Vec<_> = engine.list_examples(reasoner).unwrap().iter().map(|it| (it.round, it.wrong)).collect();
    assert_eq!(verdicts, [(0, true), (1, true), (2, true), (0, false), (1, false), (2, false)]);

    engine.set_threshold(reasoner, Some(0.5)).unwrap();
    let deliberation = fixture.get_proposal().deliberation;
    assert_eq!(
        (deliberation.reasoner.as_str(), deliberation.threshold, deliberation.calibrated),
        ("scripted", 0.5, true)
    );
    std::fs::write(fixture.directory.path().join("stair.toml"), model.format_config("candidates = 5")).unwrap();
    assert_ne!(fixture.open_second_engine().get_reasoner_key(), reasoner);
}

#[test]
fn the_built_in_reasoners_questions_become_examples_once_answered() {
    let fixture = TestEngine::new(AuthLog::from_shared_address());
    fixture.complete_response();
    let suspected_nodes =
        || fixture.engine.list_examples("built-in").unwrap().into_iter().filter(|it| it.consistency < 0.9);
    assert_eq!(suspected_nodes().count(), 0);
    fixture.submit_feedback("203.0.113.9 is our office");
    assert_eq!(suspected_nodes().map(|example| example.wrong).collect::<Vec<_>>(), [true]);
}

#[test]
fn embeddings_choose_among_equally_similar_records_and_their_failure_stops_nothing() {
    let embedder = FakeModel::start(|request| {
        let texts = request.body["input"].as_array().unwrap().iter().enumerate();
        let vector =
            |index, text: &Value| if index == 0 || text.to_string().contains("guess") { [1, 0] } else { [0, 1] };
        let data: Vec<_> =
            texts.map(|(index, text)| json!({ "index": index, "embedding": vector(index, text) })).collect();
        if request.index == 0 {
            Reply::Raw(200, Vec::new(), json!({ "data": data }))
        } else {
            Reply::Raw(400, Vec::new(), json!({}))
        }
    });
    let model = FakeModel::start(|request| build_valid_response(request).into());
    let fixture = create_engine(&model, &format!("embeddings = {{ base_url = '{}', name = 'e' }}", embedder.url));
    let lessons =
        [("serves:1", "cut off a scanner"), ("serves:2", "stopped the guessing"), ("serves:3", "ended a flood")];
    let lessons = lessons.map(|(port, feedback)| {
        json!({ "situation": ["impact:low", "target:address", port], "stage": "containment", "capability": "block_address",
            "effect": "effective", "feedback": feedback, "origin": "elsewhere", "count": 1 })
    });
    fixture
        .engine
        .import_experience(&stair_planning::experience::parse_records(&json!(lessons).to_string()).unwrap())
        .unwrap();
    fixture.get_proposal();
    assert!(
        list_candidate_prompts(&model)[0]
            .contains("Worked before:\n- E2: block_address (1 time): stopped the guessing")
    );

    fixture.submit(Command::Replan { incident: fixture.id });
    let proposal = fixture.get_proposal();
    assert!(proposal.deliberation.reasoner == "scripted" && get_notice(&proposal).contains("without the embeddings"));
}

#[test]
fn a_workspace_starts_with_experience_that_it_can_forget() {
    let fixture = TestEngine::new(AuthLog::new_compromise());
    let starting = fixture.engine.list_built_in_experience().unwrap();
    assert!(starting.iter().any(|stored_record| stored_record.lesson.capability == "block_address"));
    fixture.engine.delete_experience(&[starting[0].id]).unwrap();
    assert_eq!(fixture.open_second_engine().list_built_in_experience().unwrap(), starting[1..]);
}
