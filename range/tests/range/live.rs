use anyhow::Result;
use serde_json::json;
use stair_config::Config;
use stair_fake_model::FakeModel;
use stair_range::Case;
use stair_range::bench::{Bench, Responder, Summary, Trial, TrialResult, list_case_defects, render_chart};

fn run_cases(names: &[&str], responders: &[Responder]) -> Result<Vec<TrialResult>> {
    let cases = names.iter().map(|name| Case::find(name)).collect::<Result<Vec<_>>>()?;
    Bench::default().run_trials(&Trial::list_combinations(&cases, 11..12, responders), &|_| {})
}

#[test]
fn the_reference_scores_one_and_doing_nothing_fails_every_check_of_the_intrusion() -> Result<()> {
    let sample = ["guessed-password-5", "web-to-database-2", "open-redis-5", "false-alarm-1"];
    for run in run_cases(&sample, &[Responder::Reference, Responder::Nothing])? {
        assert_eq!(list_case_defects(&run), [] as [String; 0], "{:?}", run.trial);
        let is_correct = run.trial.responder == Responder::Reference || run.trial.case.family == "false-alarm";
        assert_eq!(run.score.ods, if is_correct { 1.0 } else { 0.3 }, "{:?}", run.trial);
    }
    Ok(())
}

#[test]
fn every_variant_runs_and_those_without_surveys_score_lower() -> Result<()> {
    let runs = run_cases(&["guessed-password-2"], &Responder::list_compared(false))?;
    let ods = |responder| runs.iter().find(|run| run.trial.responder == responder).map(|run| run.score.ods);
    for run in &runs {
        assert!(!run.response.ending.starts_with("It broke down"), "{}: {}", run.trial.responder, run.response.ending);
    }
    assert_eq!(ods(Responder::Stair), Some(1.0));
    for baseline in [Responder::NoGraph, Responder::Playbook, Responder::BlockSource] {
        assert!(ods(baseline) < Some(0.7), "{baseline}: {:?}", ods(baseline));
    }
    assert!(ods(Responder::Playbook) > ods(Responder::BlockSource));
    assert!(render_chart(&Summary::summarize_runs(&runs)).contains(">Without the graph<"));
    Ok(())
}

#[test]
fn the_tool_calling_agent_receives_results_and_is_subject_to_the_guards() -> Result<()> {
    let model = FakeModel::start(|request| {
        let host = &request.get_schema()["properties"]["host"]["enum"][0];
        let (tool, arguments) = match request.index {
            0 => ("list_processes", json!([])),
            1 => ("block_address", json!([{ "name": "addresses", "values": [stair_sandbox::RESPONDER] }])),
            _ => ("finish", json!([])),
        };
        json!({ "tool": tool, "host": host, "arguments": arguments }).into()
    });
    let bench = Bench { model: toml::from_str::<Config>(&model.format_config(""))?.model, ..Bench::default() };
    let run =
        bench.run_trial(&Trial { case: Case::find("stolen-key-1")?, seed: 1, responder: Responder::ToolAgent })?;
    assert_eq!((run.response.ending.as_str(), run.score.steps, run.score.aesr), ("The model finished.", 2.0, 0.5));
    assert!(
        model.list_requests()[1].get_prompt().contains("/usr/sbin/cron"),
        "{}",
        model.list_requests()[1].get_prompt()
    );
    Ok(())
}
