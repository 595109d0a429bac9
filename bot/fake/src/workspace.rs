//! The state of the fake workspace.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Instant, SystemTime};

use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use crate::limits::{as_array, collect_texts};

/// A message as Slack's API returns it.
#[derive(Debug, Clone)]
pub struct Message(pub Value);

impl Message {
    pub fn get_ts(&self) -> &str {
        self.0["ts"].as_str().unwrap_or_default()
    }

    pub fn get_thread_ts(&self) -> Option<&str> {
        self.0["thread_ts"].as_str()
    }

    /// All visible text, one line for each `text` field.
    pub fn get_full_text(&self) -> String {
        collect_texts(&self.0).join("\n")
    }

    /// The notification text, which also identifies the kind of message.
    pub fn get_notification_text(&self) -> &str {
        self.0["text"].as_str().unwrap_or_default()
    }

    pub fn iter_buttons(&self) -> impl Iterator<Item = &Value> {
        let rows = as_array(&self.0["blocks"]).iter().filter(|block| block["type"] == "actions");
        rows.flat_map(|row| as_array(&row["elements"]))
    }

    /// The first whose label contains `label`.
    pub fn find_button(&self, label: &str) -> Option<&Value> {
        self.iter_buttons().find(|button| button["text"]["text"].as_str().is_some_and(|text| text.contains(label)))
    }
}

/// A fault injected into the next call of a method.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// 429, with this many seconds to wait. Calling sooner is a violation.
    RateLimit(u64),
    /// The call takes effect, and the response is a 504.
    GatewayTimeout,
    /// The call takes effect, and no response is sent.
    NoResponse,
}

pub enum Frame {
    Text(Value),
    /// Closes the connection without a close frame.
    Disconnect,
}

#[derive(Default)]
pub struct Workspace {
    pub api_url: String,
    pub socket_url: String,
    pub is_down: bool,
    pub messages: Vec<Message>,
    pub ephemerals: Vec<Message>,
    pub views: Vec<Value>,
    /// By id: the announced length, and the bytes once they have come.
    pub files: HashMap<String, (usize, Option<Vec<u8>>)>,
    pub groups: HashMap<String, Vec<String>>,
    pub triggers: HashMap<String, Instant>,
    pub tickets: HashSet<String>,
    /// Oldest first.
    pub sockets: Vec<mpsc::UnboundedSender<Frame>>,
    pub awaiting_acknowledgement: HashMap<String, oneshot::Sender<Value>>,
    pub faults: HashMap<String, VecDeque<Fault>>,
    pub rate_limited_until: HashMap<String, Instant>,
    /// The method and time of each call that passed the rate limit.
    pub calls: Vec<(String, Instant)>,
    pub violations: Vec<String>,
    /// Every message and view that was accepted, in each of its versions.
    pub accepted_payloads: Vec<Value>,
    serial: u64,
}

impl Workspace {
    pub fn generate_id(&mut self, prefix: &str) -> String {
        self.serial += 1;
        format!("{prefix}{:08}", self.serial)
    }

    pub fn generate_ts(&mut self) -> String {
        self.serial += 1;
        format!("{}.{:06}", get_unix_seconds(), self.serial)
    }

    pub fn issue_trigger_id(&mut self) -> String {
        let trigger = self.generate_id("1.2.");
        self.triggers.insert(trigger.clone(), Instant::now());
        trigger
    }
}

pub fn get_unix_seconds() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}
