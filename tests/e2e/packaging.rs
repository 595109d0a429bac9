use std::process::Command;

use crate::support::*;

#[test]
fn bash_accepts_the_completion_script() {
    let directory = TestWorkspace::new();
    let script = directory.write_file("stair.bash", directory.run_ok(&["completions", "bash"]));
    let complete = r#"source "$0"; COMP_WORDS=(stair sche); COMP_CWORD=1; _stair stair sche stair; echo "$COMPREPLY""#;
    let output = Command::new("bash").args(["-c", complete]).arg(script).output().unwrap();
    assert_eq!(decode_utf8(&output.stdout), "schema\n");
}

#[test]
fn every_subcommand_has_a_man_page_and_a_line_in_the_help() {
    let directory = TestWorkspace::new();
    directory.run_ok(&["manual", "man1"]);
    assert!(directory.read_file("man1/stair.1").contains(r"stair\-schema(1)"));
    assert!(directory.read_file("man1/stair-schema.1").contains("JSON Schema"));
    let help = directory.run_ok(&["--help"]);
    for page in std::fs::read_dir(directory.path().join("man1")).unwrap() {
        let name = page.unwrap().file_name().into_string().unwrap();
        let subcommand = name.split(['-', '.']).nth(1).filter(|word| *word != "1");
        assert!(subcommand.is_none_or(|word| help.contains(&format!("\n  {word} "))), "{name} in {help}");
    }
}

#[test]
fn the_schema_and_stair_agree_on_configurations() {
    let valid = "description = 'A shop'\n[policy]\ntrusted = ['192.0.2.0/24']\n[hosts.web-1]\naddresses = ['10.0.0.10']\n\
                 via = 'ssh'\ntarget = 'root@10.0.0.10'\n[model]\nprovider = 'ollama'\nname = 'local'\n";
    let directory = TestWorkspace::new();
    directory.write_file("schema.json", directory.run_ok(&["schema"]));
    for (config, accepted) in
        [(valid.into(), true), (valid.replace("trusted", "trustd"), false), (valid.replace("'ssh'", "'telnet'"), false)]
    {
        directory.write_file("stair.toml", &config);
        let mut check = build_validator_command("check-jsonschema");
        let checked =
            check.args(["--schemafile", "schema.json", "stair.toml"]).current_dir(directory.path()).output().unwrap();
        assert_eq!(
            (checked.status.success(), directory.run_command(&["list"]).status.success()),
            (accepted, accepted),
            "{config}{checked:?}"
        );
    }
}

#[test]
fn the_tutorial_produces_its_documented_output() {
    let page = include_str!("../../docs/first-incident.md");
    let blocks = |language: &'static str| page.split("```").filter_map(move |block| block.strip_prefix(language));
    let directory = TestWorkspace::new();
    let script = format!("stair() {{ \"$0\" \"$@\"; }}\n{}", blocks("sh\n").collect::<String>());
    let output = Command::new("sh").args(["-ec", &script, STAIR]).current_dir(directory.path()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let stdout = decode_utf8(&output.stdout);
    assert!(
        blocks("text\n").all(|expected| stdout.contains(expected)) && !stdout.contains("Not understood"),
        "{stdout}"
    );
    directory.write_file("response/stair.toml", blocks("toml\n").collect::<String>());
    assert_eq!(directory.run_json(&["-C", "response", "list"])[0]["status"], "closed");
}
