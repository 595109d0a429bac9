use std::collections::BTreeSet;

use anyhow::Result;
use itertools::Itertools;
use stair_range::Case;
use stair_range::case::{Category, CheckKind, Phase, Split};

#[test]
fn the_case_counts_and_splits_match_the_papers() -> Result<()> {
    let cases = Case::list_built_in()?;
    assert_eq!((cases.len(), cases.iter().map(|case| &case.family).unique().count()), (100, 20));
    let test = cases.iter().filter(|case| case.split == Split::Test);
    let (unseen, variants): (Vec<_>, Vec<_>) = test.partition(|case| case.unseen);
    assert_eq!((variants.len(), unseen.len()), (14, 16));
    assert_eq!(unseen.iter().map(|case| &case.family).unique().count(), 6);
    assert!(cases.iter().map(|case| (&case.family, case.with.iter().sorted().collect_vec())).all_unique());
    Ok(())
}

#[test]
fn every_case_renders_with_checks_a_reference_and_known_techniques() -> Result<()> {
    let mut techniques = BTreeSet::new();
    for (case, seed) in Case::list_built_in()?.iter().zip(1..) {
        let playbook = case.render_playbook(seed)?;
        let has = |kind| playbook.checks.iter().any(|check| check.0 == kind);
        assert!((1..=5).contains(&playbook.servers.len()), "{}", case.name);
        assert!(has(CheckKind::Legitimate), "{}", case.name);
        let hostile = case.category != Category::FalseAlarm;
        let responds = playbook.steps.iter().any(|step| step.phase >= Phase::Contain);
        let found = [has(CheckKind::Attack), has(CheckKind::Replay), has(CheckKind::Evidence), responds];
        assert_eq!((found, has(CheckKind::Unchanged)), ([hostile; 4], !hostile), "{}", case.name);
        techniques.extend(playbook.techniques);
    }
    let (known, unknown): (Vec<_>, Vec<_>) =
        techniques.iter().partition(|id| stair_intake::find_technique(id).is_some());
    assert_eq!(unknown, [] as [&String; 0]);
    let tactics =
        known.iter().filter_map(|id| stair_intake::find_technique(id)).map(|technique| technique.tactic).unique();
    let counts = (tactics.count(), known.len());
    assert!(counts.0 >= 12 && counts.1 >= 39, "{counts:?}");
    Ok(())
}

#[test]
fn a_seed_fixes_the_playbook_and_another_changes_it() -> Result<()> {
    let case = Case::find("web-shell-1")?;
    assert_eq!(case.render_playbook(5)?, case.render_playbook(5)?);
    assert_ne!(case.render_playbook(5)?.addresses["intruder"], case.render_playbook(6)?.addresses["intruder"]);
    assert_ne!(case.render_playbook(5)?.checks, case.render_playbook(6)?.checks);
    Ok(())
}

#[test]
fn an_invalid_case_file_is_rejected_with_the_cause() -> Result<()> {
    let head = |with: &str| {
        format!(
            "summary = 'Mine'\ncategory = 'propagation'\ncases = [{{ complexity = 'low', split = 'test', with = '{with}' }}]\n+++\n"
        )
    };
    let valid = "{% do inside('a') %}\n--- host a a-1 ssh\n--- alert a x.log\ndate\n--- foothold a it\nfalse\n";
    let directory = tempfile::tempdir()?;
    let load = |text: &str| {
        let path = directory.path().join("mine.case");
        std::fs::write(&path, text)?;
        Case::find(&path.to_string_lossy())?.render_playbook(1)
    };
    assert_eq!(load(&(head("") + valid))?, load(&(head("") + valid).replace('\n', " \r\n"))?);
    for (text, cause) in [
        (String::new(), "no line +++"),
        (head("").replace("summary", "sumary") + valid, "sumary"),
        (head("bussy") + valid, "\"bussy\" in `with`, but its template never passes it to has()"),
        (head("") + valid + "{{ nobody }}", "mine:11"),
        (head("") + valid + "--- fothold a it\ntrue", "\"fothold\" is not a section kind"),
        (head("") + valid + "--- during b\ntrue", "the role \"b\" has no address"),
        (head("") + valid + "--- alert a ../x\ndate", "plain file name"),
        (head("") + &valid.replace("ssh", "telnet"), "telnet"),
        (head("") + &valid.replace("--- alert a x.log", "--- during a"), "no alert"),
    ] {
        let error = format!("{:#}", load(&text).expect_err(cause));
        assert!(error.contains(cause), "{error}");
    }
    Ok(())
}
