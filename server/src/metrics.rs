//! Prometheus metrics. They hold counts only, and no incident text.

use std::time::Duration;

use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use stair_api::{IncidentSummary, RecordCounts, Status};
use stair_bot::BotMetrics;
use strum::VariantArray;

type Labels<const COUNT: usize> = [(&'static str, String); COUNT];

pub struct Metrics {
    requests: Family<Labels<2>, Counter>,
    records: Family<Labels<1>, Counter>,
    store_latency: Histogram,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            requests: Family::default(),
            records: Family::default(),
            store_latency: Histogram::new(exponential_buckets(0.001, 4.0, 8)),
        }
    }
}

impl Metrics {
    pub fn count_request(&self, route: &str, status: u16) {
        self.requests.get_or_create(&[("route", route.into()), ("status", status.to_string())]).inc();
    }

    pub fn count_delivery(&self, records: RecordCounts, elapsed: Duration) {
        self.records.get_or_create(&[("outcome", "read".into())]).inc_by(records.read);
        self.records.get_or_create(&[("outcome", "unreadable".into())]).inc_by(records.unreadable);
        self.store_latency.observe(elapsed.as_secs_f64());
    }

    pub fn render(&self, incidents: &[IncidentSummary], slack: Option<BotMetrics>) -> String {
        let mut registry = Registry::with_prefix("stair");
        registry.register("http_requests", "Requests answered", self.requests.clone());
        registry.register("alert_records", "Records stored through /v1/alerts", self.records.clone());
        registry.register(
            "alert_storing_seconds",
            "From a delivery's last byte to its commit",
            self.store_latency.clone(),
        );
        let by_status = Family::<Labels<1>, Gauge>::default();
        for status in Status::VARIANTS {
            let count = incidents.iter().filter(|incident| incident.status == *status).count();
            by_status.get_or_create(&[("status", status.to_string())]).set(count as i64);
        }
        registry.register("incidents", "Incidents by status", by_status);
        let unreadable_count = incidents.iter().filter(|incident| incident.error.is_some()).count();
        registry.register(
            "unreadable_incidents",
            "Incidents that cannot be read",
            ConstGauge::new(unreadable_count as i64),
        );
        if let Some(slack) = slack {
            registry.register(
                "slack_interactions",
                "Decisions received from Slack",
                ConstCounter::new(slack.interactions),
            );
            registry.register(
                "slack_failed_calls",
                "Calls that Slack refused or left unanswered",
                ConstCounter::new(slack.failed_calls),
            );
            registry.register(
                "slack_sockets",
                "Open Socket Mode connections",
                ConstGauge::new(slack.open_sockets as i64),
            );
            registry.register(
                "slack_threads_behind",
                "Threads that wait to be updated",
                ConstGauge::new(slack.pending_thread_count as i64),
            );
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).expect("a string takes any text");
        text
    }
}
