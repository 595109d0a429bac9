//! Sums the evidence about one candidate, as log-odds.
//!
//! No single kind of circumstantial evidence reaches confirmation, except a change made inside the attacker's own
//! session, by an account that could make it, with nobody else there.

use crate::data::SCALE;
use crate::graph::NodeIndex;

#[derive(Debug, Clone, Default)]
pub struct EvidenceScore {
    pub weight: f64,
    /// Evidence that can raise a question, and counts nothing towards confirmation.
    pub inconclusive_weight: f64,
    /// It is older than the attacker's first known entry, which was not enough to clear it.
    pub predates_entry: bool,
    pub reasons: Vec<String>,
    /// Something other than its looks connects it to the attacker, or at least they could have made it.
    pub is_linked: bool,
    /// The account, script or address through which the attacker made it.
    pub actor: Option<NodeIndex>,
    /// The proof that the intrusion left it alone.
    pub cleared: Option<String>,
}

impl EvidenceScore {
    pub fn add(&mut self, weight: f64, reason: impl Into<String>) {
        self.weight += weight;
        self.reasons.push(reason.into());
    }

    /// Evidence that leads here from something that is already confirmed.
    pub fn add_linked(&mut self, weight: f64, reason: impl Into<String>) {
        self.add(weight, reason);
        self.is_linked = true;
    }

    pub fn add_inconclusive(&mut self, weight: f64, reason: impl Into<String>) {
        self.inconclusive_weight += weight;
        self.reasons.push(reason.into());
    }

    /// Moves all positive weight to `inconclusive_weight`.
    pub fn make_inconclusive(&mut self, reason: impl Into<String>) {
        let weight = self.weight.max(0.0);
        self.weight -= weight;
        self.add_inconclusive(weight, reason);
    }

    pub fn get_total_weight(&self) -> f64 {
        self.weight + self.inconclusive_weight
    }

    pub fn merge(&mut self, other: Self) {
        self.inconclusive_weight += other.inconclusive_weight;
        self.weight += other.weight;
        self.reasons.extend(other.reasons);
        self.is_linked |= other.is_linked;
        self.predates_entry |= other.predates_entry;
        self.cleared = self.cleared.take().or(other.cleared);
        self.actor = self.actor.or(other.actor);
    }

    pub fn from_clearance(proof: impl Into<String>) -> Self {
        Self { cleared: Some(proof.into()), ..Self::default() }
    }

    pub fn get_probability(&self) -> f64 {
        let get_probability = |weight: f64| 1.0 / (1.0 + (-SCALE.prior - weight).exp());
        let unconfirmed = get_probability(self.get_total_weight()).min(SCALE.max_unlinked);
        match (&self.cleared, self.is_linked) {
            (Some(_), _) => 0.0,
            (None, true) => get_probability(self.weight).max(unconfirmed),
            (None, false) => unconfirmed,
        }
    }
}
