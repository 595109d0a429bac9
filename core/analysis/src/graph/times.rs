//! The times of a behaviour: their zone, which of them were not stored, and which a fetched log already has.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::sync::Arc;

use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use stair_types::facts::{Activity, Observation};

use super::event_group::EventGroup;
use stair_state::{CitedSighting, EventAggregate};

/// The ways in which intake samples a behaviour: how many sightings it keeps from the start and from the end.
const SAMPLE_COUNTS: [(usize, usize); 2] = [(8, 24), (1, 3)];
const DAYLIGHT_SAVING_SHIFT: SignedDuration = SignedDuration::from_hours(1);

/// The interval that holds every occurrence without a sighting, or `None` if `merged` was not sampled.
pub fn find_unsampled_interval(merged: &EventAggregate) -> Option<RangeInclusive<Timestamp>> {
    let sightings = &merged.sightings;
    if merged.count <= sightings.len() as u64 {
        return None;
    }
    let (leading_count, trailing_count) = SAMPLE_COUNTS
        .into_iter()
        .find(|(leading_count, trailing_count)| leading_count + trailing_count <= sightings.len())?;
    let (start, end) = (&sightings[leading_count - 1], &sightings[sightings.len() - trailing_count]);
    Some(start.time?..=end.until.max(end.time)?)
}

/// What to add to a time that was read with an assumed offset, to read it in `host_zone`.
fn get_zone_shift(sighted: &CitedSighting, host_zone: &TimeZone) -> Option<SignedDuration> {
    let (time, assumed_offset) = (sighted.time?, Offset::from_seconds(sighted.assumed_offset_seconds?).ok()?);
    Some(host_zone.to_timestamp(assumed_offset.to_datetime(time)).ok()?.duration_since(time))
}

/// Reads the times that have no zone in `host_zone`, if a survey gave one.
pub fn apply_host_zone<'a>(
    what: &Observation,
    merged: &'a EventAggregate,
    host_zone: Option<&TimeZone>,
) -> Cow<'a, EventAggregate> {
    let Some(zone) = host_zone.filter(|_| merged.assumed_offset_seconds.is_some()) else {
        return Cow::Borrowed(merged);
    };
    let is_alert = matches!(what.activity, Activity::Alert { .. });
    let mut shifted = merged.clone();
    let sightings = Arc::make_mut(&mut shifted.sightings);
    for sighted in sightings.iter_mut() {
        // A sensor has its own clock, so a zone that was set with `TZ` stays.
        let keeps_zone = is_alert && sighted.assumed_offset_seconds != Some(0);
        if let Some(shift) = get_zone_shift(sighted, zone).filter(|_| !keeps_zone) {
            let apply_shift = |time: Timestamp| time.checked_add(shift).unwrap_or(time);
            (sighted.time, sighted.until) = (sighted.time.map(apply_shift), sighted.until.map(apply_shift));
        }
        sighted.assumed_offset_seconds = None;
    }
    sightings.sort_by_key(|sighted| sighted.time);
    shifted.assumed_offset_seconds = None;
    Cow::Owned(shifted)
}

/// Whether `fetched` has an occurrence within `tolerance` of `reported`, or may have one that was not stored.
pub fn has_occurrence(
    fetched: &EventGroup,
    reported: &CitedSighting,
    host_zone: &TimeZone,
    tolerance: SignedDuration,
) -> bool {
    let Some(reported_time) = reported.time else { return true };
    // A copy without a zone is in the host's summer or winter time, or was converted to the zone that was assumed.
    let zone_shifts = get_zone_shift(reported, host_zone)
        .map(|shift| [shift, shift - DAYLIGHT_SAVING_SHIFT, shift + DAYLIGHT_SAVING_SHIFT]);
    let shifts = zone_shifts.into_iter().flatten().chain([SignedDuration::ZERO]);
    shifts.filter_map(|shift| reported_time.checked_add(shift).ok()).any(|time| {
        let is_too_early =
            |sighted: &CitedSighting| sighted.time.is_none_or(|own| time.duration_since(own) > tolerance);
        let next_time = fetched.sightings.get(fetched.sightings.partition_point(is_too_early)).and_then(|it| it.time);
        next_time.is_some_and(|own| own.duration_since(time) <= tolerance) || fetched.is_unsampled_at(time)
    })
}
