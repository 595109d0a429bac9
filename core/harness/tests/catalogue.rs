//! Manifests, what approvers are shown, and the reference that is written from them.

use std::fmt::Write;

use serde_json::{Value, json};
use stair_api::{ActionStatus, CapabilityCall, Impact, Stage};
use stair_config::Workspace;
use stair_harness::{Catalog, Executor, Guard, Manifest, Parameter, ParameterKind};
use strum::VariantArray;

use crate::support::*;

pub const CUSTOM_MANIFEST: &str = r#"
[note]
summary = "Add notes to a file"
title = "Note {notes} on {host}"
stages = ["hardening"]
impact = "low"
parameters = [{ name = "notes", kind = "text", list = true }]
manual = "Write down {notes}."
[note.run]
on = "host"
apply = 'printf %s "$notes" >>/srv/notes'
check = 'test -e /srv/notes'
undo = 'rm /srv/notes'
"#;

/// A valid call, with `text` in every parameter that takes text.
pub fn build_call_with_text(manifest: &Manifest, text: &str) -> CapabilityCall {
    let value = |parameter: &Parameter| match parameter.kind {
        _ if !parameter.choices.is_empty() => json!(parameter.choices[0]),
        ParameterKind::Network => json!(ATTACKER),
        ParameterKind::Port => json!(6379),
        ParameterKind::Process => json!("99999:1"),
        ParameterKind::Domain => json!("evil.example"),
        ParameterKind::Name => json!("sshd"),
        ParameterKind::Path | ParameterKind::UrlPath => json!(format!("/tmp/{text}")),
        ParameterKind::Entry => json!({"path": format!("/tmp/{text}"), "text": text}),
        ParameterKind::ShapedParameter => json!({"name": text, "shape": "word"}),
        ParameterKind::Account | ParameterKind::Line | ParameterKind::Text => json!(text),
    };
    let arguments = manifest.parameters.iter().map(|parameter| {
        (parameter.name.clone(), if parameter.list { json!([value(parameter)]) } else { value(parameter) })
    });
    build_call(&manifest.name, Value::Object(arguments.collect()))
}

#[test]
fn all_manifests_show_the_exact_change_and_its_undo_or_that_there_is_none() {
    let test_workspace = TestWorkspace::new("[hosts.web-1]\nvia = 'command'\ntarget = 'false'");
    assert!(test_workspace.catalogue.iter().filter(|manifest| !manifest.manual_only).count() >= 40);
    for (manifest, manual) in test_workspace.catalogue.iter().flat_map(|manifest| [(manifest, false), (manifest, true)])
    {
        let call = build_call_with_text(manifest, "marker");
        let step = test_workspace.catalogue.build_step(&test_workspace.workspace, &call, manual).unwrap();
        assert!(!step.command.is_empty() && !step.title.contains(['{', '\n']), "{step:?}");
        assert!(!step.title.contains("99999:1"), "a process's start time means nothing to people: {step:?}");
        assert_eq!(step.undo.is_none(), manifest.irreversible || manifest.impact == Impact::None, "{step:?}");
        for target in ["marker", ATTACKER, "6379", "99999", "evil.example"] {
            let is_named = serde_json::to_string(&call.arguments).unwrap().contains(target);
            assert!(!is_named || format!("{} {}", step.title, step.command).contains(target), "{target}: {step:?}");
        }
    }
}

#[test]
fn an_invalid_call_is_refused_with_its_cause() {
    let test_workspace = TestWorkspace::new("[hosts.web-1]\nvia = 'command'\ntarget = 'false'");
    for (capability, arguments, cause) in [
        ("block_adress", json!({}), "the closest is block_address"),
        ("block_address", json!({}), "`addresses` is required"),
        ("block_address", json!({"address": ATTACKER}), "it takes addresses"),
        ("block_address", json!({"addresses": ["1.2.3.4; reboot"]}), "an address or a range"),
        ("block_address", json!({"addresses": vec![ATTACKER; 50_001]}), "the limit is 50000"),
        ("quarantine_file", json!({"paths": ["/tmp/../etc/passwd"]}), "without . or .."),
        ("kill_process", json!({"processes": ["-1:0"]}), "PID:START"),
        ("lock_account", json!({"accounts": ["--help"]}), "an account's name"),
        ("restrict_port", json!({"port": 70000}), "a port"),
    ] {
        let error = test_workspace
            .catalogue
            .build_step(&test_workspace.workspace, &build_call(capability, arguments), false)
            .unwrap_err();
        assert!(error.message.contains(cause), "{error}");
    }
}

#[test]
fn an_invalid_manifest_or_rule_stops_loading_and_names_the_file() {
    let load = |config: &str, manifest: &str| {
        let test_workspace = TestWorkspace::new("");
        test_workspace.write_file("capabilities/own.toml", manifest);
        test_workspace.write_file("stair.toml", config);
        Catalog::load(&Workspace::discover(&test_workspace.workspace.root).unwrap())
            .map(drop)
            .map_err(|error| error.message)
    };
    assert_eq!(load("", CUSTOM_MANIFEST), Ok(()));
    for (right, wrong, cause) in [
        ("summary", "sumary", "unknown field `sumary`"),
        ("{notes} on", "{note} on", "{note} is not a parameter"),
        ("undo = 'rm /srv/notes'", "", "`irreversible = true`"),
        ("check = 'test -e /srv/notes'", "", "`run.check`"),
        ("[note", "[block_address", "another capability has this name"),
        ("name = \"notes\"", "name = \"PATH\"", "lower-case"),
    ] {
        let error = load("", &CUSTOM_MANIFEST.replace(right, wrong)).unwrap_err();
        assert!(error.contains(cause) && error.contains("own.toml"), "{error}");
    }
    let misspelt = load("[[policy.rules]]\ncapabilities = ['isolate_hots']\ndecision = 'forbid'", CUSTOM_MANIFEST);
    assert!(misspelt.unwrap_err().contains("the closest is isolate_host"));
}

#[test]
fn an_operators_capability_is_a_transaction_like_any_other() {
    let mut fixture = TestHost::new(&[stair_sandbox::Service::Nginx]);
    let notes = json!({"notes": ["a"]});
    fixture.responder.define_capabilities(
        &CUSTOM_MANIFEST.replace("'rm /srv/notes'", "'''\nrm /srv/notes\n'''").replace('\n', "\r\n"),
    );
    fixture.assert_round_trip("note", notes.clone(), || fixture.is_successful("test -e /srv/notes"));

    let approved = fixture.approve_call(&build_call("note", notes.clone())).unwrap();
    let breaking = CUSTOM_MANIFEST
        .replace(">>/srv/notes", ">>/srv/notes; chmod 0 /var/www/html")
        .replace("rm /srv", "chmod 755 /var/www/html; rm /srv");
    fixture.responder.define_capabilities(&breaking);
    let stale = fixture
        .harness
        .execute(&approved, fixture.allocate_action_id(), &fixture.profile, &mut |_| panic!("it must not begin"));
    assert!(stale.result.contains("has changed since"), "{}", stale.result);
    let before = fixture.capture_state();
    fixture.assert_fails("note", notes.clone(), ActionStatus::Reverted, "broke nginx");
    fixture.responder.define_capabilities(&CUSTOM_MANIFEST.replace(">>/srv/notes", ">/dev/null"));
    fixture.assert_refused("note", notes.clone(), "does not find the change in effect");
    fixture.assert_state(&before);
    fixture
        .responder
        .define_capabilities(&CUSTOM_MANIFEST.replace(">>/srv/notes", ">/dev/null; touch /srv/notes; false"));
    fixture.assert_refused("note", notes, "the host is as it was");
    fixture.assert_state(&before);
}

fn describe_parameter(parameter: &Parameter) -> String {
    let kind = if parameter.choices.is_empty() {
        parameter.kind.to_string().replace('_', " ")
    } else {
        parameter.choices.join(", ")
    };
    let traits = [
        parameter.list.then_some("list"),
        (!parameter.required).then_some("optional"),
        (parameter.guard == Some(Guard::Destroys)).then_some("confirmed only"),
    ];
    format!(
        "`{}` ({})",
        parameter.name,
        [kind.as_str()].into_iter().chain(traits.into_iter().flatten()).collect::<Vec<_>>().join("; ")
    )
}

fn write_table<'a>(page: &mut String, heading: &str, manifests: impl Iterator<Item = &'a Manifest>) {
    write!(page, "\n## {heading}\n\n| Capability | What it does | Parameters | Impact | Goal | Effects | Undo |\n|---|---|---|---|---|---|---|\n").unwrap();
    for manifest in manifests {
        let undo = match manifest {
            Manifest { impact: Impact::None, .. } => "reads only",
            Manifest { irreversible: true, .. } => "**none**",
            Manifest { expiry: Some(_), .. } => "yes, and it expires",
            Manifest { temporary: true, .. } => "yes, at restoration",
            _ => "yes",
        };
        let parameters = manifest.parameters.iter().map(describe_parameter).collect::<Vec<_>>().join("<br>");
        let goals = manifest.achieves.iter().map(|goal| format!("`{goal}`")).collect::<Vec<_>>().join(", ");
        let effects = Vec::from_iter(manifest.resolve_effects().iter().map(|effect| format!("`{effect}`"))).join(", ");
        writeln!(
            page,
            "| `{}` | {} | {parameters} | {} | {goals} | {effects} | {undo} |",
            manifest.name, manifest.summary, manifest.impact
        )
        .unwrap();
    }
}

#[test]
fn the_reference_matches_the_manifests() {
    let mut page = String::from(
        "# Capabilities\n\n\
         `make capabilities-reference` writes this page from the manifests in `core/harness/`. [Hosts](hosts.md)\n\
         describes guards, undo and how to add your own. The planner picks a capability by its goal; one with no goal is for\n\
         `stair propose` and for models. On a host that Stair cannot reach, each becomes a manual step with instructions.\n",
    );
    let catalogue = &TestWorkspace::new("").catalogue;
    for stage in Stage::VARIANTS {
        let name = stage.to_string();
        let heading = name[..1].to_uppercase() + &name[1..];
        write_table(
            &mut page,
            &heading,
            catalogue.iter().filter(|manifest| !manifest.manual_only && manifest.stages[0] == *stage),
        );
    }
    write_table(&mut page, "Manual only", catalogue.iter().filter(|manifest| manifest.manual_only));

    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/capabilities.md");
    if std::env::var_os("STAIR_WRITE_REFERENCE").is_some() {
        std::fs::write(file, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(file).unwrap() == page,
        "docs/capabilities.md is out of date: run `make capabilities-reference`"
    );
}
