//! Finding the audit events in a file, however a platform's tools have wrapped them. A file is never held whole.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::event::{self, Event};
use crate::model::Text;

/// A longer line, such as a whole page of an export, is parsed as it is read, which is slower.
const MAX_LINE_BYTES: u64 = 64 << 20;
const GZIP_MAGIC: u8 = 0x1f;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Fields that hold events, as a list, an object or JSON in a string.
#[rustfmt::skip]
const WRAPPERS: [&str; 11] = [
    "items",                                     // an EventList, from the webhook backend
    "events", "logEvents", "message",            // CloudWatch Logs
    "results", "@message",                       // CloudWatch Logs Insights
    "records", "properties", "log", "log_s",     // Azure Monitor
    "entries",                                   // Cloud Logging
];

/// Those that say how much of the answer this is: CloudWatch's, and those of a row from `az`.
const PAGING_FIELDS: [&str; 6] = ["nextToken", "NextToken", "status", "statistics", "TableName", "TotalRows"];

/// What one file held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Contents {
    pub events: usize,
    /// Records that could not be read as audit events. Any of them may have been a read of Endpoints.
    pub others: usize,
    /// It says that there is more: another page, a query that has not ended, or rows beyond its limit.
    pub is_cut_short: bool,
    /// It has rows from `az` with no `TotalRows`. That command drops the error which says that rows are missing.
    pub may_be_cut_short: bool,
}

impl Contents {
    pub fn has_gaps(&self) -> bool {
        self.events == 0 || self.others > 0 || self.is_cut_short || self.may_be_cut_short
    }
}

/// Hands over each event.
pub fn read(input: impl Read, each: impl FnMut(Event)) -> io::Result<Contents> {
    let mut input = BufReader::new(input);
    let mut walk = Walk { each, found: Contents::default(), has_rows: false, table: Table::default() };
    if input.fill_buf()?.first() == Some(&GZIP_MAGIC) {
        walk.file(BufReader::new(MultiGzDecoder::new(input)))?;
    } else {
        walk.file(input)?;
    }
    if walk.found.events == 0 && (walk.found.others > 0 || walk.has_rows) {
        return Err(io::Error::other("it holds no audit events; export them as JSON in UTF-8, with all their fields"));
    }
    walk.end_table(Table::default());
    Ok(walk.found)
}

struct Walk<F> {
    each: F,
    found: Contents,
    /// Of Logs Insights.
    has_rows: bool,
    table: Table,
}

/// The rows from `az` in one JSON list.
#[derive(Default)]
struct Table {
    rows: u64,
    total: Option<u64>,
}

/// Reads up to the end of the current line.
struct RestOfLine<R>(R);

impl<R: BufRead> Read for RestOfLine<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let available = self.0.fill_buf()?;
        let count = (&available[..memchr::memchr(b'\n', available).unwrap_or(available.len())]).read(buffer)?;
        self.0.consume(count);
        Ok(count)
    }
}

impl<F: FnMut(Event)> Walk<F> {
    fn file(&mut self, mut input: impl BufRead) -> io::Result<()> {
        if input.fill_buf()?.starts_with(BYTE_ORDER_MARK) {
            input.consume(BYTE_ORDER_MARK.len());
        }
        let (mut line, mut is_first) = (Vec::new(), true);
        while (&mut input).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
            if !line.trim_ascii().is_empty() {
                if std::mem::take(&mut is_first) && continues(&line) {
                    // Unlike a log that is being written, an export that breaks off has lost events.
                    return Ok(self.values(serde_json::Deserializer::from_reader(BufReader::new(line.chain(input))))?);
                }
                if line.len() as u64 == MAX_LINE_BYTES && line.last() != Some(&b'\n') {
                    let whole = BufReader::new(line[json_start(&line)..].chain(RestOfLine(&mut input)));
                    match self.values(serde_json::Deserializer::from_reader(whole)) {
                        Err(error) if error.is_io() => return Err(error.into()),
                        outcome => self.found.others += usize::from(outcome.is_err()),
                    }
                    input.skip_until(b'\n')?;
                } else {
                    self.line(&line);
                }
            }
            line.clear();
        }
        Ok(())
    }

    /// A log collector may put a time or a stream's name before or after the event.
    fn line(&mut self, line: &[u8]) {
        let line = &line[json_start(line)..];
        let closing = if line.starts_with(b"{") { b'}' } else { b']' };
        let (json, suffix) = line.split_at(memchr::memrchr(closing, line).map_or(line.len(), |last| last + 1));
        let is_whole = self.values(serde_json::Deserializer::from_slice(json)).is_ok() && !suffix.contains(&b'{');
        self.found.others += usize::from(!is_whole);
    }

    fn end_table(&mut self, outer: Table) {
        let Table { rows, total } = std::mem::replace(&mut self.table, outer);
        self.found.is_cut_short |= total.is_some_and(|total| rows < total);
        self.found.may_be_cut_short |= rows > 0 && total.is_none();
    }

    fn records(&self) -> usize {
        self.found.events + self.found.others
    }

    /// One value or several, as Firehose joins them.
    fn values<'de>(
        &mut self,
        mut input: serde_json::Deserializer<impl serde_json::de::Read<'de>>,
    ) -> serde_json::Result<()> {
        while input.end().is_err() {
            self.deserialize(&mut input)?;
        }
        Ok(())
    }
}

fn json_start(line: &[u8]) -> usize {
    let object = memchr::memchr(b'{', line).unwrap_or(0);
    if line[..object].iter().all(|byte| *byte == b'[' || byte.is_ascii_whitespace()) && line[..object].contains(&b'[') {
        0
    } else {
        object
    }
}

fn promises_more(answer: &Value, records: usize) -> bool {
    let matched = answer["statistics"]["recordsMatched"].as_f64();
    let has_more_rows =
        matched.is_some_and(|matched| u32::try_from(records).is_ok_and(|records| matched > f64::from(records)));
    let is_unfinished = matched.is_some() && answer["status"] != "Complete";
    answer["nextToken"].is_string() || answer["NextToken"].is_string() || has_more_rows || is_unfinished
}

/// Whether the line starts a JSON value that it does not finish.
fn continues(line: &[u8]) -> bool {
    let mut values = serde_json::Deserializer::from_slice(line).into_iter::<IgnoredAny>();
    values.find_map(Result::err).is_some_and(|error| error.is_eof())
}

impl<'de, F: FnMut(Event)> DeserializeSeed<'de> for &mut Walk<F> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de, F: FnMut(Event)> Visitor<'de> for &mut Walk<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("audit events")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.line(text.as_bytes());
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let outer = std::mem::take(&mut self.table);
        while items.next_element_seed(&mut *self)?.is_some() {}
        self.end_table(outer);
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let (mut record, mut is_wrapper, before) = (Map::new(), false, self.records());
        while let Some(key) = fields.next_key::<Text>()? {
            if WRAPPERS.contains(&key.as_str()) {
                is_wrapper = true;
                fields.next_value_seed(&mut *self)?;
            } else if key == "value" {
                // Logs Insights gives a row as a list of fields and values, of which one is the event.
                (is_wrapper, self.has_rows) = (true, true);
                let value = fields.next_value::<Value>()?;
                let is_message = record.get("field").is_some_and(|field| field == "@message");
                if let Some(json) = value.as_str().filter(|text| is_message || text.starts_with('{')) {
                    self.line(json.as_bytes());
                }
            } else if key == "field" || event::FIELDS.contains(&key.as_str()) || PAGING_FIELDS.contains(&key.as_str()) {
                record.insert(key.into(), fields.next_value()?);
            } else {
                fields.next_value::<IgnoredAny>()?;
            }
        }
        let record = Value::from(record);
        self.found.is_cut_short |= is_wrapper && promises_more(&record, self.records() - before);
        if record["TableName"].is_string() {
            // `az` prints every cell as a string.
            self.table.total = self.table.total.max(record["TotalRows"].as_str().and_then(|total| total.parse().ok()));
            self.table.rows += 1;
        }
        match Event::parse(&record) {
            Some(event) => {
                self.found.events += 1;
                (self.each)(event);
            }
            None => self.found.others += usize::from(!is_wrapper),
        }
        Ok(())
    }
}
