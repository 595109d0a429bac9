use jiff::tz::{TimeZone, offset};
use stair_intake::{Clock, Intake};

use crate::support::create_clock;

fn read_assumed_offsets(timestamps: &[&str], is_zone_known: bool) -> Vec<Option<i32>> {
    let format_line =
        |timestamp| format!("{timestamp} web-1 sshd[7]: Accepted password for ops from 192.0.2.1 port 4000 ssh2\n");
    let input: String = timestamps.iter().map(format_line).collect();
    let clock = Clock { zone: TimeZone::fixed(offset(2)), is_zone_known, ..create_clock() };
    let parsed = Intake::new("absent".as_ref()).unwrap().read(&mut input.as_bytes(), &clock).unwrap();
    parsed.behaviours.iter().map(|behaviour| behaviour.assumed_offset_seconds).collect()
}

#[test]
fn offset_is_assumed_only_if_neither_record_nor_clock_knows_the_zone() {
    let timestamps = ["Mar  2 08:14:07", "Mar  2 08:14:07", "2026-03-02T08:14:07+02:00"];
    assert_eq!(read_assumed_offsets(&timestamps, false), [Some(7200), None]);
    assert_eq!(read_assumed_offsets(&timestamps, true), [None]);
}
