//! A time by the wall clock, as history and usage keep it.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, UNIX_EPOCH};

use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Microseconds since 1970. It prints in the form of RFC 3339, in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, utoipa::ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub struct Moment(u64);

#[derive(Debug, thiserror::Error)]
#[error("write a time such as 2026-03-14T03:12:00Z, 2026-03-14 03:12 or 03:12, or how long ago, such as 90m")]
pub struct NotATime;

impl Moment {
    pub fn now() -> Self {
        Self(UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64)
    }

    pub fn from_micros(micros: u64) -> Self {
        Self(micros)
    }

    pub fn micros(self) -> u64 {
        self.0
    }

    pub fn second(self) -> u64 {
        self.0 / 1_000_000
    }

    /// Zero if `earlier` is not.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }

    pub fn less(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(duration.as_micros().try_into().unwrap_or(u64::MAX)))
    }

    /// Reads a time as people type it. One without an offset is in `zone`, and a time of day is the
    /// latest such time.
    pub fn typed(text: &str, now: Self, zone: &TimeZone) -> Result<Self, NotATime> {
        let text = text.trim();
        if let Ok(exact) = text.parse() {
            return Ok(exact);
        }
        if let Ok(ago) = humantime::parse_duration(text.trim_end_matches("ago").trim_start_matches('-')) {
            return Ok(now.less(ago));
        }
        let in_zone = |local: DateTime| zone.to_timestamp(local).ok().map(Self::of);
        if let Ok(local) = text.parse::<DateTime>() {
            return in_zone(local).ok_or(NotATime);
        }
        // jiff wants two digits for the hour, and would take a bare number for a time.
        let padded = if text.find(':').ok_or(NotATime)? == 1 { format!("0{text}") } else { text.to_owned() };
        let (time, today) = (padded.parse::<Time>().map_err(|_| NotATime)?, zone.to_datetime(now.timestamp()).date());
        let days = [Some(today), today.yesterday().ok()].into_iter().flatten();
        days.filter_map(|day| in_zone(day.to_datetime(time))).find(|moment| *moment <= now).ok_or(NotATime)
    }

    /// For people: in `zone`, with its offset.
    pub fn shown_in(self, zone: &TimeZone) -> String {
        let timestamp = self.timestamp();
        match zone.to_offset(timestamp) {
            offset if offset.is_zero() => format!("{timestamp:.3}"),
            offset => format!("{:.3}", timestamp.display_with_offset(offset)),
        }
    }

    fn of(timestamp: Timestamp) -> Self {
        Self(timestamp.as_microsecond().try_into().unwrap_or_default())
    }

    fn timestamp(self) -> Timestamp {
        i64::try_from(self.0).ok().and_then(|micros| Timestamp::from_microsecond(micros).ok()).unwrap_or(Timestamp::MAX)
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.6}", self.timestamp())
    }
}

impl FromStr for Moment {
    type Err = NotATime;

    fn from_str(text: &str) -> Result<Self, NotATime> {
        text.parse().map(Self::of).map_err(|_| NotATime)
    }
}

impl Serialize for Moment {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Moment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Timestamp::deserialize(deserializer).map(Self::of)
    }
}

#[test]
fn a_time_is_read_as_people_type_it() {
    let (now, zone) = ("2026-03-14T10:00:00Z".parse().unwrap(), TimeZone::fixed(jiff::tz::offset(2)));
    for (typed, meant) in [
        ("2026-03-14T03:12:00Z", "2026-03-14T03:12:00.000000Z"),
        ("2026-03-14T03:12:00.123456789-05:00", "2026-03-14T08:12:00.123456Z"),
        ("2026-03-14 03:12", "2026-03-14T01:12:00.000000Z"),
        ("2026-03-14", "2026-03-13T22:00:00.000000Z"),
        ("3:12", "2026-03-14T01:12:00.000000Z"),
        ("23:59:30", "2026-03-13T21:59:30.000000Z"),
        ("90m", "2026-03-14T08:30:00.000000Z"),
        (" 2h ago ", "2026-03-14T08:00:00.000000Z"),
        ("1900-01-01T00:00:00Z", "1970-01-01T00:00:00.000000Z"),
    ] {
        assert_eq!(Moment::typed(typed, now, &zone).unwrap().to_string(), meant, "{typed}");
    }
    for typed in ["", "12", "yesterday", "25:00", "2026-13-01"] {
        assert!(Moment::typed(typed, now, &zone).is_err(), "{typed}");
    }
    assert_eq!(now.shown_in(&zone), "2026-03-14T12:00:00.000+02:00");
}
