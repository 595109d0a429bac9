//! Experience records, shared by all incidents of the workspace.

use std::collections::HashSet;

use itertools::Itertools;
use rusqlite::{Connection, OptionalExtension, params};
use stair_api::{Effect, ErrorKind, Result, Stage};

use super::StoreResultExt;
use stair_planning::experience::{
    ExperienceId, ExperienceRecord, MIN_MERGE_SIMILARITY, MIN_RETRIEVAL_SIMILARITY, STARTING_EXPERIENCE,
    StoredExperience, compute_similarity,
};

/// For each situation, of the experience records that harmed and again of those that worked.
const MAX_NEAREST_RECORDS: usize = 16;

struct SimilarityMatch {
    id: i64,
    harmed: bool,
    similarity: f64,
}

/// For each signature, the capability's experience records that are at least so similar, most similar first.
fn find_matches(
    connection: &Connection,
    (stage, capability): (Stage, &str),
    signatures: &[Vec<u8>],
    min_similarity: f64,
) -> rusqlite::Result<Vec<Vec<SimilarityMatch>>> {
    let sql = "SELECT signature, id, harmed FROM lessons WHERE stage = ? AND capability = ?";
    let mut select = connection.prepare_cached(sql)?;
    let mut rows = select.query([stage.into(), capability])?;
    let mut found = signatures.iter().map(|_| Vec::new()).collect_vec();
    while let Some(row) = rows.next()? {
        let stored = row.get_ref(0)?.as_blob()?;
        for (signature, found) in signatures.iter().zip(&mut found) {
            let similarity = compute_similarity(signature, stored);
            if similarity >= min_similarity {
                found.push(SimilarityMatch { id: row.get(1)?, harmed: row.get(2)?, similarity });
            }
        }
    }
    found.iter_mut().for_each(|found| found.sort_unstable_by(|a, b| b.similarity.total_cmp(&a.similarity)));
    Ok(found)
}

fn get_record(connection: &Connection, id: i64) -> Result<ExperienceRecord> {
    let mut select = connection.prepare_cached("SELECT record FROM lessons WHERE id = ?").map_store_error()?;
    parse_record(id, &select.query_row([id], |row| row.get::<_, String>(0)).map_store_error()?)
}

fn parse_record(id: i64, json: &str) -> Result<ExperienceRecord> {
    serde_json::from_str(json).map_err(|error| {
        let id = ExperienceId::Learned(id);
        let message = format!("the experience record {id} is damaged ({error}); run `stair experience forget {id}`");
        ErrorKind::Internal.error(message)
    })
}

/// A capability's experience records from the situations that are nearest to those with these signatures.
pub fn retrieve_records(
    connection: &Connection,
    index_key: (Stage, &str),
    signatures: &[Vec<u8>],
) -> Result<Vec<StoredExperience>> {
    let found = find_matches(connection, index_key, signatures, MIN_RETRIEVAL_SIMILARITY).map_store_error()?;
    let nearest = found.iter().cartesian_product([true, false]).flat_map(|(found, harmed)| {
        found.iter().filter(move |found| found.harmed == harmed).take(MAX_NEAREST_RECORDS).map(|found| found.id)
    });
    nearest
        .unique()
        .map(|id| Ok(StoredExperience { id: ExperienceId::Learned(id), lesson: get_record(connection, id)? }))
        .collect()
}

/// Drops an ineffective experience record, and merges the others with the most similar one, if that is similar enough.
pub fn add_record(connection: &Connection, lesson: &ExperienceRecord) -> Result<()> {
    let found = find_matches(
        connection,
        (lesson.stage, &lesson.capability),
        &[lesson.situation.compute_signature()],
        MIN_MERGE_SIMILARITY,
    );
    let nearest = found.map_store_error()?.iter().flatten().map(|found| found.id).next();
    merge_record(connection, nearest, lesson, |known| known.count.saturating_add(lesson.count))
}

/// As [`add`], but it merges only equal situations, which the index finds, and a repeated import counts nothing twice.
pub fn import_record(connection: &Connection, lesson: &ExperienceRecord) -> Result<()> {
    let sql = "SELECT id FROM lessons WHERE stage = ? AND capability = ? AND signature = ?";
    let key = params![lesson.stage.to_string(), lesson.capability, lesson.situation.compute_signature()];
    let equal = connection
        .prepare_cached(sql)
        .map_store_error()?
        .query_row(key, |row| row.get(0))
        .optional()
        .map_store_error()?;
    merge_record(connection, equal, lesson, |known| {
        if known.origin == lesson.origin {
            known.count.max(lesson.count)
        } else {
            known.count.saturating_add(lesson.count)
        }
    })
}

/// High risk takes precedence: it replaces a success, and no later success replaces it.
fn merge_record(
    connection: &Connection,
    id: Option<i64>,
    lesson: &ExperienceRecord,
    count: impl Fn(&ExperienceRecord) -> u32,
) -> Result<()> {
    let merged = match (id.map(|id| get_record(connection, id)).transpose()?, lesson.effect) {
        (Some(known), effect) if known.effect == effect => ExperienceRecord { count: count(&known), ..known },
        (_, Effect::Ineffective) | (Some(_), Effect::Effective) => return Ok(()),
        _ => lesson.clone(),
    };
    let (signature, record) = (merged.situation.compute_signature(), serde_json::to_string(&merged).map_store_error()?);
    let harmed = merged.effect == Effect::HighRisk;
    let mut replace = connection.prepare_cached("REPLACE INTO lessons VALUES (?, ?, ?, ?, ?, ?)").map_store_error()?;
    replace
        .execute(params![id, merged.stage.to_string(), merged.capability, signature, harmed, record])
        .map_store_error()?;
    Ok(())
}

pub fn count_records(connection: &Connection) -> Result<usize> {
    connection
        .query_row("SELECT count(*) FROM lessons", [], |row| row.get(0))
        .map(|count: u32| count as usize)
        .map_store_error()
}

pub fn list_records(connection: &Connection) -> Result<Vec<StoredExperience>> {
    let mut select = connection.prepare_cached("SELECT id, record FROM lessons ORDER BY id").map_store_error()?;
    let rows = select.query_map([], |row| Ok((row.get(0)?, row.get::<_, String>(1)?))).map_store_error()?;
    let stored_record = rows.map(|row| {
        let (id, record) = row.map_store_error()?;
        Ok(StoredExperience { id: ExperienceId::Learned(id), lesson: parse_record(id, &record)? })
    });
    stored_record.collect()
}

pub fn format_content_key(lesson: &ExperienceRecord) -> String {
    format!("{} {} {}", lesson.stage, lesson.capability, hex::encode(lesson.situation.compute_signature()))
}

/// The [`content_key`] of each starting experience record that is no longer used.
pub fn list_disabled_keys(connection: &Connection) -> Result<HashSet<String>> {
    let mut select = connection.prepare_cached("SELECT lesson FROM forgotten").map_store_error()?;
    select.query_map([], |row| row.get(0)).map_store_error()?.collect::<rusqlite::Result<_>>().map_store_error()
}

pub fn delete_record(connection: &Connection, id: ExperienceId) -> Result<()> {
    let changed = match id {
        ExperienceId::Learned(id) => connection.execute("DELETE FROM lessons WHERE id = ?", [id]),
        ExperienceId::Starting(_) => {
            STARTING_EXPERIENCE.iter().find(|stored_record| stored_record.id == id).map_or(Ok(0), |stored_record| {
                connection
                    .execute("INSERT OR IGNORE INTO forgotten VALUES (?)", [format_content_key(&stored_record.lesson)])
            })
        }
    };
    match changed.map_store_error()? {
        0 => Err(ErrorKind::NotFound.error(format!("there is no record {id}"))),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use stair_planning::experience::StateFeatures;

    fn build_record(features: std::ops::Range<u32>, effect: Effect) -> ExperienceRecord {
        let situation = StateFeatures(features.map(|feature| feature.to_string()).collect());
        let (capability, feedback, origin) = ("own".into(), String::new(), String::new());
        ExperienceRecord { situation, stage: Stage::Eviction, capability, effect, feedback, origin, count: 1 }
    }

    fn create_database(lessons: impl IntoIterator<Item = ExperienceRecord>) -> Connection {
        let connection = Connection::open_in_memory().unwrap();
        connection.execute_batch(include_str!("schema.sql")).unwrap();
        lessons.into_iter().for_each(|lesson| add_record(&connection, &lesson).unwrap());
        connection
    }

    #[test]
    fn similar_records_merge_and_harm_takes_precedence() {
        use Effect::*;
        let lessons = [
            (0..10, Effective),
            (0..11, Effective),
            (0..7, Effective),
            (0..8, HighRisk),
            (0..8, Effective),
            (20..30, Ineffective),
        ];
        let kept =
            list_records(&create_database(lessons.map(|(features, effect)| build_record(features, effect)))).unwrap();
        let kept =
            kept.iter().map(|StoredExperience { lesson, .. }| (lesson.situation.0.len(), lesson.effect, lesson.count));
        assert_eq!(kept.collect_vec(), [(10, Effective, 2), (8, HighRisk, 1)]);
    }

    #[test]
    fn no_number_of_nearer_successes_hides_a_harm_and_other_stages_are_left_out() {
        let near = (0..3 * MAX_NEAREST_RECORDS as u32).map(|number| {
            let mut near = build_record(0..4, Effect::Effective);
            near.situation.0.insert(format!("other {number}"));
            near
        });
        let connection =
            create_database(near.chain([build_record(0..2, Effect::HighRisk), build_record(3..9, Effect::HighRisk)]));
        let now = [build_record(0..4, Effect::Effective).situation.compute_signature()];
        let recalled = retrieve_records(&connection, (Stage::Eviction, "own"), &now).unwrap();
        let harms = recalled.iter().filter(|stored_record| stored_record.lesson.effect == Effect::HighRisk).count();
        assert_eq!((harms, recalled.len()), (1, 1 + MAX_NEAREST_RECORDS));
        assert!(retrieve_records(&connection, (Stage::Hardening, "own"), &now).unwrap().is_empty());
    }
}
