//! Parses log timestamps. The zone defaults to the clock's, and the year to the latest that is not in the future.

use std::cell::Cell;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};

/// How far a timestamp without a year may be ahead of the clock and still resolve to the current year.
const MAX_FUTURE_SECONDS: i64 = 2 * 86_400;
const SPREADSHEET_DAYS_TO_1970: f64 = 25_569.0;
/// A classic syslog timestamp, and enough following bytes to rule out a year or zone.
const CACHE_KEY_BYTES: usize = 21;
const SYSLOG_TIMESTAMP_BYTES: usize = 15;
const MONTHS: [&[u8; 3]; 12] =
    [b"jan", b"feb", b"mar", b"apr", b"may", b"jun", b"jul", b"aug", b"sep", b"oct", b"nov", b"dec"];
const WEEKDAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
/// Offsets from UTC in hours. An ambiguous abbreviation has none.
const ZONES: [(&[&str], Option<i8>); 16] = [
    (&["CST", "IST"], None),
    (&["WET"], Some(0)),
    (&["CET", "BST", "WEST"], Some(1)),
    (&["CEST", "EET", "SAST"], Some(2)),
    (&["EEST", "MSK"], Some(3)),
    (&["AWST", "HKT", "SGT"], Some(8)),
    (&["JST", "KST"], Some(9)),
    (&["AEST"], Some(10)),
    (&["AEDT"], Some(11)),
    (&["NZST"], Some(12)),
    (&["NZDT"], Some(13)),
    (&["EDT"], Some(-4)),
    (&["EST", "CDT"], Some(-5)),
    (&["MDT"], Some(-6)),
    (&["MST", "PDT"], Some(-7)),
    (&["PST"], Some(-8)),
];

/// The current time, and the default time zone of an input.
#[derive(Debug, Clone)]
pub struct Clock {
    pub now: Timestamp,
    pub zone: TimeZone,
    /// Whether `zone` is that of the host that wrote the input. Otherwise it is an assumption.
    pub is_zone_known: bool,
}

/// The time of a record.
#[derive(Debug, Clone, Copy)]
pub(crate) struct RecordTime {
    pub timestamp: Timestamp,
    /// Set if neither the record nor the [`Clock`] knows the zone.
    pub assumed_offset_seconds: Option<i32>,
}

impl Clock {
    /// UTC unless `TZ` is set, since the machine that reads a log is seldom the one that wrote it.
    pub fn from_system() -> Self {
        let zone = if std::env::var_os("TZ").is_some() { TimeZone::system() } else { TimeZone::UTC };
        Self { now: Timestamp::now(), zone, is_zone_known: false }
    }
}

pub(crate) struct TimestampParser {
    zone: TimeZone,
    is_zone_known: bool,
    latest: Timestamp,
    latest_year: i16,
    pub order: Cell<DateOrder>,
    /// Caches the prefix and timestamp of the last line, which high-volume logs repeat.
    last: Cell<Option<([u8; CACHE_KEY_BYTES], RecordTime)>>,
}

/// The inferred order of day and month in dates such as `02/03/2026`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DateOrder {
    Unknown,
    DayFirst,
    MonthFirst,
    /// An ambiguous date was parsed month first, and no warning has been issued yet.
    Guessed {
        month: u32,
        day: u32,
    },
    Reported,
}

struct DateFields {
    year: Option<u32>,
    month: u32,
    day: u32,
}

impl TimestampParser {
    pub fn new(clock: &Clock) -> Self {
        let latest = Timestamp::from_second(clock.now.as_second() + MAX_FUTURE_SECONDS).unwrap_or(clock.now);
        Self {
            zone: clock.zone.clone(),
            is_zone_known: clock.is_zone_known,
            latest,
            latest_year: clock.zone.to_datetime(latest).year(),
            order: Cell::new(DateOrder::Unknown),
            last: Cell::new(None),
        }
    }

    /// The date and time that `text` starts with, and what follows it.
    pub fn parse_prefix<'a>(&self, text: &'a str) -> Option<(RecordTime, &'a str)> {
        let start = text.as_bytes().first_chunk();
        if let Some((_, time)) = self.last.get().filter(|(last, _)| Some(last) == start) {
            return Some((time, &text[SYSLOG_TIMESTAMP_BYTES..]));
        }
        let (time, rest) = self.scan_timestamp(text, None)?;
        self.last.set(start.filter(|_| text.len() - rest.len() == SYSLOG_TIMESTAMP_BYTES).map(|start| (*start, time)));
        Some((time, rest))
    }

    fn scan_timestamp<'a>(&self, text: &'a str, assumed: Option<Offset>) -> Option<(RecordTime, &'a str)> {
        let mut scan = Scanner { text, position: 0 };
        let mut day = scan.parse_date()?;
        let date_end = scan.position;
        let clock = scan.parse_time_of_day()?;
        if text.get(..3).is_some_and(|start| start.contains('/'))
            && day.year.is_some()
            && is_numeric_date(&text.as_bytes()[..=date_end])
        {
            self.resolve_date_order(&mut day, &text[..scan.position]);
        }
        let offset =
            scan.parse_offset().or_else(|| scan.try_parse(|scan| scan.parse_zone_name(&day)).unwrap_or(assumed));
        if day.year.is_none() {
            day.year = scan.try_parse(Scanner::parse_trailing_year);
        }
        let timestamp = self.resolve_timestamp(&day, clock, offset)?;
        let is_assumed = offset.is_none() && !self.is_zone_known;
        let assumed_offset_seconds = is_assumed.then(|| self.zone.to_offset(timestamp).seconds());
        Some((RecordTime { timestamp, assumed_offset_seconds }, &text[scan.position..]))
    }

    /// Parses a formatted timestamp, or Unix time in any unit from seconds to nanoseconds.
    pub fn parse(&self, text: &str, utc: bool) -> Option<RecordTime> {
        let epoch_text =
            text.strip_prefix("/Date(").and_then(|rest| rest.split([')', '+', '-']).next()).unwrap_or(text);
        let absolute = parse_epoch(epoch_text).map(|timestamp| RecordTime { timestamp, assumed_offset_seconds: None });
        absolute.or_else(|| Some(self.scan_timestamp(text, utc.then_some(Offset::UTC))?.0))
    }

    fn resolve_date_order(&self, day: &mut DateFields, text: &str) {
        let first = Scanner { text, position: 0 }.parse_number(2).map(|(first, _)| first);
        match self.order.get() {
            _ if day.day > 12 => {
                self.order.set(if first == Some(day.day) { DateOrder::DayFirst } else { DateOrder::MonthFirst })
            }
            DateOrder::DayFirst => (day.month, day.day) = (day.day, day.month),
            // With AM or PM, month first is too likely to be worth a warning.
            DateOrder::Unknown if text.ends_with(['M', 'm']) => self.order.set(DateOrder::Reported),
            DateOrder::Unknown if day.day != day.month => {
                self.order.set(DateOrder::Guessed { month: day.month, day: day.day })
            }
            _ => {}
        }
    }

    /// Returns a warning, once, if the order of day and month was assumed.
    pub fn take_order_warning(&self) -> Option<String> {
        let DateOrder::Guessed { month, day } = self.order.get() else { return None };
        self.order.set(DateOrder::Reported);
        Some(format!(
            "{month}/{day} was read as month {month}, day {day}; if the day comes first, export dates as YYYY-MM-DD"
        ))
    }

    fn resolve_timestamp(
        &self,
        day: &DateFields,
        [hour, minute, second, nanos]: [u32; 4],
        offset: Option<Offset>,
    ) -> Option<Timestamp> {
        let to_i8 = |number: u32| i8::try_from(number).ok();
        let in_year = |year: i16| {
            let (month, day) = (to_i8(day.month)?, to_i8(day.day)?);
            let civil =
                DateTime::new(year, month, day, to_i8(hour)?, to_i8(minute)?, to_i8(second.min(59))?, nanos as i32);
            offset
                .map_or_else(|| self.zone.to_timestamp(civil.clone()?), |offset| offset.to_timestamp(civil.clone()?))
                .ok()
        };
        match day.year {
            Some(year) => in_year(i16::try_from(year).ok()?),
            // Eight years back always holds a 29 February.
            None => (0..=8).filter_map(|back| in_year(self.latest_year - back)).find(|time| *time <= self.latest),
        }
    }
}

/// False for Snort's dates and those with a month's name, whose order is known.
fn is_numeric_date(date_bytes: &[u8]) -> bool {
    !date_bytes.iter().any(|byte| *byte == b'-' || byte.is_ascii_alphabetic())
}

fn parse_epoch(text: &str) -> Option<Timestamp> {
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
    let count = i128::from(whole.parse::<u64>().ok()?);
    let unit = match whole.len() {
        // A spreadsheet counts days from 1900.
        5 if !fraction.is_empty() => {
            let days = format!("{whole}.{fraction}").parse::<f64>().ok()? - SPREADSHEET_DAYS_TO_1970;
            return Timestamp::from_second((days * 86_400.0).round() as i64).ok();
        }
        9..=11 => 1_000_000_000,
        12..=14 => 1_000_000,
        15..=17 => 1000,
        18..=19 => 1,
        _ => return None,
    };
    let (fraction, digits) = Scanner { text: fraction, position: 0 }.parse_number(9).unwrap_or_default();
    Timestamp::from_nanosecond(count * unit + i128::from(fraction) * unit / 10_i128.pow(digits as u32)).ok()
}

struct Scanner<'a> {
    text: &'a str,
    position: usize,
}

impl Scanner<'_> {
    fn get_remaining(&self) -> &[u8] {
        &self.text.as_bytes()[self.position..]
    }

    fn try_parse<T>(&mut self, step: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let start = self.position;
        let result = step(self);
        if result.is_none() {
            self.position = start;
        }
        result
    }

    fn consume_any(&mut self, bytes: &[u8]) -> Option<u8> {
        let byte = *self.get_remaining().first().filter(|byte| bytes.contains(byte))?;
        self.position += 1;
        Some(byte)
    }

    fn skip_bytes(&mut self, bytes: &[u8]) {
        while self.consume_any(bytes).is_some() {}
    }

    fn consume_word(&mut self, word: &str) -> bool {
        let found = self.get_remaining().starts_with(word.as_bytes())
            && !self.get_remaining().get(word.len()).is_some_and(|next| next.is_ascii_alphanumeric() || *next == b'-');
        self.position += if found { word.len() } else { 0 };
        found
    }

    /// The value and its number of digits.
    fn parse_number(&mut self, max_digits: usize) -> Option<(u32, usize)> {
        let (mut value, start) = (0, self.position);
        while self.position - start < max_digits
            && let Some(digit @ b'0'..=b'9') = self.get_remaining().first()
        {
            value = value * 10 + u32::from(digit - b'0');
            self.position += 1;
        }
        (self.position > start).then_some((value, self.position - start))
    }

    fn parse_month_name(&mut self) -> Option<u32> {
        let name = self.get_remaining().first_chunk::<3>()?.map(|byte| byte.to_ascii_lowercase());
        let month = MONTHS.iter().position(|month| **month == name)?;
        self.position += self.get_remaining().iter().take(9).take_while(|byte| byte.is_ascii_alphabetic()).count();
        Some(month as u32 + 1)
    }

    fn parse_year(&mut self) -> Option<u32> {
        self.parse_number(4).filter(|(_, digits)| *digits == 4).map(|(year, _)| year)
    }

    fn parse_trailing_year(&mut self) -> Option<u32> {
        self.consume_any(b" ")?;
        let year = self.parse_year().filter(|year| (1990..2100).contains(year))?;
        matches!(self.get_remaining().first(), None | Some(b' ' | b']' | b':')).then_some(year)
    }

    fn parse_date(&mut self) -> Option<DateFields> {
        if self.get_remaining().first()?.is_ascii_digit() {
            return self.parse_numeric_date();
        }
        if let Some(month) = self.parse_month_name() {
            self.skip_bytes(b" ");
            let (day, _) = self.parse_number(2)?;
            self.skip_bytes(b", ");
            return Some(DateFields { year: self.try_parse(Self::parse_year), month, day });
        }
        if self.position > 0 || !WEEKDAYS.iter().any(|weekday| self.consume_word(weekday)) {
            return None;
        }
        self.skip_bytes(b", ");
        self.parse_date()
    }

    fn parse_numeric_date(&mut self) -> Option<DateFields> {
        let (first, digits) = self.parse_number(4)?;
        let separator = self.consume_any(b"-/. ")?;
        let full = |(year, digits)| if digits == 2 { 2000 + year } else { year };
        if let Some(month) = self.parse_month_name() {
            self.consume_any(&[separator])?;
            let last = self.parse_number(4)?;
            let (year, day) = if digits == 4 { (first, last.0) } else { (full(last), first) };
            return Some(DateFields { year: Some(year), month, day });
        }
        let (second, _) = self.parse_number(2)?;
        if self.consume_any(&[separator]).is_none() {
            return (separator == b'/').then_some(DateFields { year: None, month: first, day: second });
        }
        let last = self.parse_number(4)?;
        // Snort 3 alone writes a short year first, and joins the time with a dash.
        let year_first = digits == 4 || first > 12 && last.1 == 2 && self.get_remaining().first() == Some(&b'-');
        Some(if year_first {
            DateFields { year: Some(full((first, digits))), month: second, day: last.0 }
        } else if separator == b'/' && first <= 12 {
            DateFields { year: Some(full(last)), month: first, day: second }
        } else {
            DateFields { year: Some(full(last)), month: second, day: first }
        })
    }

    fn parse_time_of_day(&mut self) -> Option<[u32; 4]> {
        self.skip_bytes(b"T ,@-:");
        let (hour, _) = self.parse_number(2)?;
        self.consume_any(b":")?;
        let (minute, _) = self.parse_number(2)?;
        let second = self
            .try_parse(|scan| scan.consume_any(b":").and_then(|_| scan.parse_number(2)))
            .map_or(0, |(second, _)| second);
        let fraction = self.try_parse(|scan| scan.consume_any(b".,").and_then(|_| scan.parse_number(9)));
        let nanos = fraction.map_or(0, |(value, digits)| value * 10_u32.pow(9 - digits as u32));
        let hour = match () {
            () if self.consume_word(" AM") || self.consume_word(" am") => hour % 12,
            () if self.consume_word(" PM") || self.consume_word(" pm") => hour % 12 + 12,
            () => hour,
        };
        Some([hour, minute, second, nanos])
    }

    /// Only a timestamp with a year has a zone name. A classic syslog timestamp is followed by a host name.
    fn parse_zone_name(&mut self, day: &DateFields) -> Option<Option<Offset>> {
        self.consume_any(b" ")?;
        self.get_remaining().first().filter(|first| first.is_ascii_uppercase())?;
        let (_, hours) = ZONES.iter().find(|(names, _)| names.iter().any(|name| self.consume_word(name)))?;
        day.year.or_else(|| Scanner { text: self.text, position: self.position }.parse_trailing_year())?;
        Some(hours.map(Offset::constant))
    }

    fn parse_offset(&mut self) -> Option<Offset> {
        let numeric = self.try_parse(|scan| {
            let named = [" GMT", " UTC"].iter().any(|name| scan.get_remaining().starts_with(name.as_bytes()));
            scan.position += if named { " GMT".len() } else { 0 };
            let spaced = !named && scan.consume_any(b" ").is_some();
            let sign = if scan.consume_any(b"+-")? == b'-' { -1 } else { 1 };
            let (hours, _) = scan.parse_number(2).filter(|(_, digits)| *digits == 2)?;
            let minutes = scan.try_parse(|scan| {
                scan.consume_any(b":");
                scan.parse_number(2)
            });
            let (minutes, _) = if spaced { minutes? } else { minutes.unwrap_or_default() };
            Offset::from_seconds(sign * (hours * 3600 + minutes * 60) as i32).ok()
        });
        numeric
            .or_else(|| ["Z", " UTC", " GMT", " Z"].iter().any(|name| self.consume_word(name)).then_some(Offset::UTC))
    }
}
