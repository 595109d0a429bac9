//! The baseline of a model with tools: raw alerts in, one call out, its result back. It has no graph, stages or gate.

use std::io::read_to_string;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};
use stair_api::{Capability, CapabilityCall, EvidenceForm, EvidenceKind, ModelUsage};
use stair_config::Workspace;
use stair_model::Client;
use stair_model::prompt::PromptContext;

use super::operator::Operator;

const FINISH_TOOL: &str = "finish";
/// The agent is stopped after this many consecutive turns that repeat an earlier call.
const MAX_REPEATED_CALLS: usize = 3;
const TASK: &str = "Find what the attacker did, keep the evidence, remove every foothold and close the initial access vector, without \
    harming legitimate users. Choose the next tool, or finish when nothing is left to do. Give an object, such as an \
    entry with its path and text, as JSON in a string.";

#[derive(Deserialize)]
struct AgentTurn {
    tool: String,
    host: String,
    arguments: Vec<Argument>,
}

#[derive(Deserialize)]
struct Argument {
    name: String,
    values: Vec<String>,
}

impl AgentTurn {
    fn build_schema(tools: &[Capability], workspace: &Workspace) -> Value {
        let object = |properties: Value| {
            let required = properties.as_object().into_iter().flat_map(|all| all.keys()).collect_vec();
            json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
        };
        let names = tools.iter().map(|tool| tool.name.as_str()).chain([FINISH_TOOL]).collect_vec();
        let strings = json!({ "type": "array", "items": { "type": "string" } });
        object(json!({
            "tool": { "type": "string", "enum": names },
            "host": { "type": "string", "enum": workspace.config.hosts.keys().collect_vec() },
            "arguments": { "type": "array", "items": object(json!({ "name": { "type": "string" }, "values": strings })) },
        }))
    }

    fn into_call(self) -> CapabilityCall {
        let value = |text: String| serde_json::from_str(&text).map_or(Value::String(text), Value::Object);
        let argument = |Argument { name, values }| {
            (name, values.into_iter().map(value).exactly_one().unwrap_or_else(Value::from_iter))
        };
        let arguments = self.arguments.into_iter().map(argument).collect();
        CapabilityCall { capability: self.tool, host: Some(self.host), arguments }
    }
}

pub fn run_agent(operator: &mut Operator, workspace: &Workspace, alerts: &[PathBuf]) -> Result<String> {
    let model = workspace.config.model.as_ref().context("the tool-calling agent needs a [model] in stair.toml")?;
    let alerts: Vec<_> = alerts.iter().map(std::fs::read_to_string).try_collect()?;
    let tools = operator.engine.list_capabilities()?;
    let listing = tools.iter().map(|tool| format!("{}({})", tool.name, tool.parameters.join(", ")));
    let prompt_context = PromptContext::default()
        .with_text("task", TASK, 200)
        .with_lines("tools", listing)
        .with_list("alerts", alerts.iter().flat_map(|text| text.lines().rev()).map(Into::into));
    let (client, cancelled) = (Client::new(model), AtomicBool::new(false));
    let consultation = client.start_session(ModelUsage::default(), &cancelled);

    let (mut calls, mut results, mut repeats) = (Vec::new(), Vec::<String>::new(), 0);
    while operator.has_steps_left()? && repeats < MAX_REPEATED_CALLS {
        let memory = results.iter().rev().cloned().chain(read_last_survey(operator)?);
        let prompt = prompt_context
            .clone()
            .with_list("memory", memory)
            .fit_to_budget("plain", model.prompt_tokens as usize)
            .render_prompt("plain");
        let turn: AgentTurn = consultation.request_completion(prompt, AgentTurn::build_schema(&tools, workspace))?;
        if turn.tool == FINISH_TOOL {
            return Ok("The model finished.".into());
        }
        let call = turn.into_call();
        repeats = if calls.contains(&call) { repeats + 1 } else { 0 };
        let call_text = format!("{}. {}", calls.len() + 1, json!([call.capability, call.host, call.arguments]));
        results.push(format!("{call_text} {}", operator.execute_call(call.clone())));
        calls.push(call);
    }
    Ok("The model did not finish.".into())
}

/// The lines of the latest survey.
fn read_last_survey(operator: &Operator) -> Result<Vec<String>> {
    let incident = operator.engine.get_incident(operator.incident)?;
    let Some(survey) = incident.evidence.iter().rfind(|evidence| evidence.kind == EvidenceKind::Survey) else {
        return Ok(Vec::new());
    };
    let text = read_to_string(operator.engine.open_evidence(&survey.sha256, EvidenceForm::Text)?)?;
    Ok(text.lines().map(Into::into).collect())
}
