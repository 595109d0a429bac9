//! Stores alerts and logs, and adds what they say to incidents.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use stair_api::*;
use stair_intake::Clock;
use stair_intake::limits::Limits;
use stair_types::facts::ParsedInput;

use crate::correlation::reopening::should_reopen;
use crate::correlation::{self, CorrelationKeys, EntityIndexEntries, IncidentBatch};
use crate::engine::LocalEngine;
use crate::store::evidence::CompressedBlob;
use crate::store::log;
use crate::transaction::{EventWriter, Transaction};
use stair_analysis::investigation::investigate;
use stair_state::IncidentState;
use stair_types::schema::{EventPayload, EvidenceContent};

const MAX_REPORTED_PROBLEMS: usize = 20;
const MIN_AGGREGATES_FOR_PREFETCH: usize = 1000;

struct ParsedSource {
    evidence: Evidence,
    blob: CompressedBlob,
    digest: ParsedInput,
    correlation_keys: Vec<CorrelationKeys>,
}

/// A source that intake could not read.
struct RefusedSource {
    name: String,
    error: Error,
}

/// The state of one transaction's ingestion.
#[derive(Default)]
struct IngestBatch {
    /// The gap for the sources that were refused, until a new source carries it.
    refusal_gap: Option<String>,
    /// For each closed incident that received evidence, its revision before that and the sender.
    closed_incidents: BTreeMap<IncidentId, (u64, Actor)>,
}

impl LocalEngine {
    pub fn with_intake_limits(mut self, limits: Limits) -> Self {
        self.intake.limits = limits;
        self
    }

    /// A source that cannot be read is reported, and the others are kept. It is an error if none can be.
    /// With `is_lead`, any addition to a closed incident reopens it. Otherwise the evidence decides.
    pub fn ingest_with_role(
        &self,
        actor: &Actor,
        is_lead: bool,
        destination: IngestDestination,
        sources: Vec<EvidenceSource>,
    ) -> Result<Vec<IngestResult>> {
        if let IngestDestination::Incident(id) = destination {
            self.load_state(id)?;
        }
        let (parsed, refused): (Vec<_>, Vec<_>) =
            sources.into_iter().map(|source| self.parse_source(actor, source)).partition_result();
        if parsed.is_empty() {
            return Err(build_unreadable_error(&refused));
        }
        let is_large =
            parsed.iter().map(|source| source.digest.behaviours.len()).sum::<usize>() >= MIN_AGGREGATES_FOR_PREFETCH;
        std::thread::scope(|scope| {
            let (added, investigation) = self.run_transaction(&RequestId::random(), |transaction| {
                let mut batch = IngestBatch { refusal_gap: describe_refusals(&refused), ..IngestBatch::default() };
                let added = self.assign_to_incidents(transaction, &mut batch, destination, parsed)?;
                self.reopen_incidents(
                    transaction,
                    batch,
                    is_lead && matches!(destination, IngestDestination::Incident(_)),
                )?;
                // Committing this much takes as long as the investigation that the caller will ask for next.
                let ledger = is_large.then(|| transaction.get_state(added[0].id));
                let investigate = |ledger: Arc<IncidentState>| {
                    scope.spawn(move || (ledger.facts_revision, investigate(&ledger, &self.workspace.config)))
                };
                Ok((added, ledger.map(investigate)))
            })?;
            if let Some(Ok((revision, findings))) = investigation.map(|thread| thread.join()) {
                self.cache_findings(added[0].id, revision, findings);
            }
            Ok(merge_by_incident(added, refused))
        })
    }

    fn assign_to_incidents(
        &self,
        transaction: &mut Transaction,
        batch: &mut IngestBatch,
        destination: IngestDestination,
        parsed: Vec<ParsedSource>,
    ) -> Result<Vec<IngestResult>> {
        let id = match destination {
            IngestDestination::Related => {
                return parsed
                    .into_iter()
                    .map(|source| self.route_source(transaction, batch, source))
                    .flatten_ok()
                    .collect();
            }
            IngestDestination::Incident(id) => id,
            IngestDestination::New => log::create_incident(transaction.connection)?,
        };
        let add_source = |ParsedSource { evidence, blob: mut packed, digest, correlation_keys }| {
            packed.write(transaction.connection)?;
            let ties = EntityIndexEntries::from_keys(&correlation_keys);
            transaction.with_incident(id, |writer| add_evidence(writer, batch, evidence, digest, &ties))
        };
        parsed.into_iter().map(add_source).collect()
    }

    /// Judges each closed incident once for the whole transaction, since that can take an investigation.
    fn reopen_incidents(
        &self,
        transaction: &mut Transaction,
        batch: IngestBatch,
        is_added_by_lead: bool,
    ) -> Result<()> {
        for (id, (revision, sender)) in batch.closed_incidents {
            transaction.with_incident(id, |writer| {
                let ledger = writer.get_state();
                if is_added_by_lead && ledger.status_override == Some(Status::Closed)
                    || should_reopen(ledger, revision, &self.workspace.config)
                {
                    writer.append(
                        &sender,
                        EventPayload::StatusSet {
                            status: Status::Open,
                            reason: "new evidence arrived".into(),
                            findings: None,
                        },
                    )?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// As `ingest` with [`IngestDestination::Related`] for each delivery, but with one commit for all of them.
    pub fn ingest_deliveries(&self, deliveries: Vec<(Actor, EvidenceSource)>) -> Vec<Result<Vec<IngestResult>>> {
        let count = deliveries.len();
        let parse =
            |(actor, source)| self.parse_source(&actor, source).map_err(|source| build_unreadable_error(&[source]));
        let parsed = deliveries.into_iter().map(parse).collect_vec();
        let outcomes = self.run_transaction(&RequestId::random(), |transaction| {
            let mut batch = IngestBatch::default();
            let outcome = |source| match source {
                Ok(source) => self.route_source(transaction, &mut batch, source).map(Ok),
                Err(unreadable) => Ok(Err(unreadable)),
            };
            let outcomes = parsed.into_iter().map(outcome).collect::<Result<Vec<_>>>()?;
            self.reopen_incidents(transaction, batch, false)?;
            Ok(outcomes)
        });
        outcomes.unwrap_or_else(|error| vec![Err(error); count])
    }

    fn parse_source(
        &self,
        actor: &Actor,
        EvidenceSource { name, reader }: EvidenceSource,
    ) -> std::result::Result<ParsedSource, RefusedSource> {
        let clock = Clock::from_system();
        let spool = || self.store.create_directory().map(|()| self.store.get_directory().to_owned());
        let read = CompressedBlob::compress_while_parsing(reader, spool, |input| self.intake.read(input, &clock));
        let (packed, digest) = read.map_err(|error| RefusedSource { name: name.clone(), error })?;
        let event_keys = |behaviour| {
            CorrelationKeys::from_event(behaviour, &actor.name, &self.workspace.config, clock.now.as_second())
        };
        let evidence = Evidence {
            sha256: packed.sha256.clone(),
            name,
            kind: EvidenceKind::Input,
            host: None,
            bytes: packed.byte_count,
            collected: clock.now,
            by: actor.clone(),
        };
        Ok(ParsedSource {
            correlation_keys: digest.behaviours.iter().map(event_keys).collect(),
            evidence,
            blob: packed,
            digest,
        })
    }

    fn route_source(
        &self,
        transaction: &mut Transaction,
        batch: &mut IngestBatch,
        source: ParsedSource,
    ) -> Result<Vec<IngestResult>> {
        let ParsedSource { evidence, blob: mut packed, digest, correlation_keys } = source;
        packed.write(transaction.connection)?;
        let shares =
            correlation::split_by_incident(transaction.connection, &self.workspace.config, digest, &correlation_keys)?;
        let add_share = |IncidentBatch { incident, mut digest, index_entries: ties }| {
            let id = transaction.resolve_incident(incident, &mut digest.gaps)?;
            transaction.with_incident(id, |writer| add_evidence(writer, batch, evidence.clone(), digest, &ties))
        };
        shares.into_iter().map(add_share).collect()
    }
}

fn add_evidence(
    writer: &mut EventWriter,
    batch: &mut IngestBatch,
    evidence: Evidence,
    mut digest: ParsedInput,
    ties: &EntityIndexEntries,
) -> Result<IngestResult> {
    let (id, opened, by) = (writer.get_state().id, writer.get_state().events.is_empty(), evidence.by.clone());
    if writer.get_state().inputs.contains(&evidence.sha256) {
        let (records, repeated) = (RecordCounts::default(), vec![evidence.name]);
        return Ok(IngestResult { id, opened, records, formats: Vec::new(), problems: Vec::new(), repeated });
    }
    if opened {
        writer.append(&by, EventPayload::Opened)?;
    }
    if writer.get_state().status_override.is_some_and(Status::is_terminal) {
        batch.closed_incidents.entry(id).or_insert_with(|| (writer.get_state().get_revision(), by.clone()));
    }
    digest.gaps.extend(batch.refusal_gap.take());
    let problem = |(line, cause): &(u64, String)| IngestProblem {
        source: evidence.name.clone(),
        line: Some(*line),
        cause: cause.clone(),
    };
    let problems = digest.problems.iter().take(MAX_REPORTED_PROBLEMS).map(problem).collect();
    let ingested = IngestResult {
        id,
        opened,
        records: digest.records,
        formats: digest.formats.clone(),
        problems,
        repeated: Vec::new(),
    };
    ties.store_entries(writer.connection, id)?;
    writer.append(&by, EventPayload::EvidenceAdded { evidence, content: EvidenceContent::Digest(digest) })?;
    Ok(ingested)
}

fn describe_refusals(refused: &[RefusedSource]) -> Option<String> {
    let unread = refused.iter().filter(|source| source.error.kind != ErrorKind::EmptyInput);
    let names = format::format_list(unread.map(|source| source.name.as_str()));
    (!names.is_empty()).then(|| format!("the input is incomplete: {names}, added with it, could not be read"))
}

/// `refused` is reported with the first incident.
fn merge_by_incident(added: Vec<IngestResult>, refused: Vec<RefusedSource>) -> Vec<IngestResult> {
    let mut totals: Vec<IngestResult> = Vec::new();
    for part in added {
        let Some(total) = totals.iter_mut().find(|total| total.id == part.id) else {
            totals.push(part);
            continue;
        };
        total.records.read += part.records.read;
        total.records.unreadable += part.records.unreadable;
        total.formats = total.formats.drain(..).chain(part.formats).unique().collect();
        total.problems.extend(part.problems);
        total.problems.truncate(MAX_REPORTED_PROBLEMS);
        total.repeated.extend(part.repeated);
    }
    let to_problem = |RefusedSource { name, error }| IngestProblem { source: name, line: None, cause: error.message };
    totals[0].problems.splice(0..0, refused.into_iter().map(to_problem));
    totals
}

fn build_unreadable_error(refused: &[RefusedSource]) -> Error {
    let mut causes =
        refused.iter().take(MAX_REPORTED_PROBLEMS).map(|source| format!("{}: {}", source.name, source.error));
    ErrorKind::Invalid.error(if refused.is_empty() { "there is nothing to read".into() } else { causes.join("\n") })
}
