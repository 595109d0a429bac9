//! What hosted providers are reported to require, against a scripted server that enforces it.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use serde_json::{Value, json};
use stair_api::ModelUsage;
use stair_fake_model::{FakeModel, Reply};
use stair_model::prompt::PromptContext;
use stair_model::responses::{Lookahead, Parameter, Plan, Route, Tool};
use stair_model::{Client, ModelError};

fn build_client(url: &str, provider: &str) -> Client {
    Client::new(&toml::from_str(&format!("provider = '{provider}'\nname = 'm'\nbase_url = '{url}'")).unwrap())
}

fn request_with_schema(client: &Client, schema: Value) -> Result<Value, ModelError> {
    client
        .start_session(ModelUsage::default(), &AtomicBool::new(false))
        .request_completion(PromptContext::default().render_prompt("check"), schema)
}

#[test]
fn no_enum_holds_a_double_quote_or_a_line_break() {
    let server = FakeModel::start(|_| json!({}).into());
    let (client, names) = (build_client(&server.url, "openai"), vec!["* * * * * sh -c \"a\nb\"".to_owned()]);
    let parameter = Some(Parameter { name: "entries".into(), list: true, values: names.clone() });
    let tool = Tool { name: "remove_job".into(), summary: String::new(), hosts: names.clone(), parameter };
    assert!(tool.format_signature().contains("\"* * * * * sh -c 'a b'\""));
    assert_eq!(request_with_schema(&client, Plan::build_schema(&[tool], 1)), Ok(json!({})));
    assert_eq!(request_with_schema(&client, Route::build_schema(&names)), Ok(json!({})));
    assert!(matches!(request_with_schema(&client, json!({ "enum": names })), Err(ModelError::Unavailable(_))));
}

#[test]
fn the_store_field_is_dropped_once_a_server_rejects_it() {
    let server = FakeModel::start(|_| json!({}).into());
    let client = build_client(&server.get_gemini_url(), "openai");
    assert_eq!(
        [(); 2].map(|()| request_with_schema(&client, Lookahead::build_schema(1))),
        [Ok(json!({})), Ok(json!({}))]
    );
    let has_store = server.list_requests().into_iter().map(|request| request.body.get("store").is_some());
    assert_eq!(has_store.collect::<Vec<_>>(), [true, false, false]);
}

#[test]
fn an_error_inside_an_array_is_reported() {
    let server =
        FakeModel::start(|_| Reply::Raw(404, Vec::new(), json!([{ "error": { "message": "No such model" } }])));
    let outcome =
        request_with_schema(&build_client(&server.get_gemini_url(), "openai-compatible"), Lookahead::build_schema(1));
    assert_eq!(outcome, Err(ModelError::Unavailable("HTTP 404, No such model".into())));
}

#[test]
fn identical_requests_read_the_cache_entry_that_the_first_wrote() {
    let server = FakeModel::start(|_| {
        // Requests that were sent at once would all arrive during this delay.
        std::thread::sleep(Duration::from_millis(300));
        json!({}).into()
    });
    let (client, cancelled) = (build_client(&server.url, "anthropic"), AtomicBool::new(false));
    let consultation = client.start_session(ModelUsage::default(), &cancelled);
    let ask = |purpose| {
        consultation
            .request_completion::<Value>(PromptContext::default().render_prompt(purpose), Lookahead::build_schema(1))
            .unwrap()
    };
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| ask("candidate"));
        }
    });
    assert_eq!(
        server.list_requests().iter().map(|request| request.is_cache_hit).collect::<Vec<_>>(),
        [false, true, true]
    );
    ask("route");
    assert!(server.list_requests()[3].body.get("cache_control").is_none());
}
