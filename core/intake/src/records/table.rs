//! Tables: CSV with any common delimiter, and the logs of Zeek and IIS, which declare their columns.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use super::Fields;

const DELIMITERS: [u8; 4] = *b",;\t|";
const MAX_COLUMNS: usize = 1000;
const MAX_HEADING_BYTES: usize = 120;
const MAX_PROBED_ROWS: usize = 20;

#[derive(Clone)]
pub struct Table {
    delimiter: u8,
    columns: Vec<String>,
    /// The raw header line, which concatenated exports repeat.
    header: String,
    cells: CellReader,
}

pub enum Row<'t> {
    Cells(Fields<'t>),
    /// Empty cells, the rule under a Markdown table's header, or the header again.
    Filler,
}

struct CellReader {
    reader: Reader,
    delimiter: u8,
    quoting: bool,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Clone for CellReader {
    fn clone(&self) -> Self {
        Self::new(self.delimiter, self.quoting)
    }
}

impl CellReader {
    fn new(delimiter: u8, quoting: bool) -> Self {
        let reader = ReaderBuilder::new().delimiter(delimiter).quoting(quoting).build();
        Self { reader, delimiter, quoting, bytes: vec![0; 4096], ends: vec![0; MAX_COLUMNS] }
    }

    /// The cells of the row that `text` starts with, and its length. `None` if it has more than `max_columns`.
    fn read_cells(
        &mut self,
        text: &str,
        max_columns: usize,
    ) -> Option<(impl ExactSizeIterator<Item = &str> + Clone, usize)> {
        self.reader.reset();
        let (mut length, mut written, mut count) = (0, 0, 0);
        loop {
            let (input, ends) = (&text.as_bytes()[length..], &mut self.ends[count..max_columns.min(MAX_COLUMNS)]);
            let (result, read, wrote, ended) = self.reader.read_record(input, &mut self.bytes[written..], ends);
            (length, written, count) = (length + read, written + wrote, count + ended);
            match result {
                // The input ended inside a quoted cell.
                ReadRecordResult::Record if input.is_empty() && self.quoting && text.matches('"').count() % 2 == 1 => {
                    return None;
                }
                ReadRecordResult::Record => break,
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull => self.bytes.resize(self.bytes.len() * 2, 0),
                ReadRecordResult::OutputEndsFull | ReadRecordResult::End => return None,
            }
        }
        let (joined, ends) = (str::from_utf8(&self.bytes[..written]).ok()?, &self.ends[..count]);
        let cell = move |index: usize| joined.get(index.checked_sub(1).map_or(0, |before| ends[before])..ends[index]);
        Some(((0..count).map(move |index| cell(index).unwrap_or_default()), length))
    }
}

/// `Source IP` is `source_ip`, and `TimeGenerated [UTC]` is `timegenerated`.
fn normalize_column_name(heading: &str) -> String {
    let name = heading.split(" [").next().unwrap_or_default().split(" (").next().unwrap_or_default();
    name.split_whitespace().collect::<Vec<_>>().join("_")
}

fn is_filler(byte: u8) -> bool {
    byte.is_ascii_whitespace() || matches!(byte, b'-' | b':')
}

impl Table {
    fn new(delimiter: u8, quoting: bool, header: &str, columns: Vec<String>) -> Self {
        Self { delimiter, columns, header: header.into(), cells: CellReader::new(delimiter, quoting) }
    }

    pub fn from_declaration(line: &str) -> Option<Self> {
        let zeek = || Some((line.strip_prefix("#fields\t")?, b'\t'));
        let (names, delimiter) = zeek().or_else(|| Some((line.strip_prefix("#Fields: ")?, b' ')))?;
        let columns = names.split(char::from(delimiter)).map(normalize_column_name).collect();
        Some(Self::new(delimiter, false, line, columns))
    }

    /// The row that `text` starts with and its length, if it has the header's columns.
    pub fn parse_row(&mut self, text: &str) -> Option<(Row<'_>, usize)> {
        if text.starts_with(&self.header) {
            return Some((Row::Filler, self.header.len()));
        }
        // In a spreadsheet, `#4521` and `#N/A` are cells.
        if text.starts_with(if self.cells.quoting { "# " } else { "#" }) {
            return None;
        }
        let (cells, length) = self.cells.read_cells(text, self.columns.len() + 2)?;
        if cells.clone().all(|cell| cell.bytes().all(is_filler)) {
            return Some((Row::Filler, length));
        }
        let matches_header =
            cells.len() >= self.columns.len() && cells.clone().skip(self.columns.len()).all(str::is_empty);
        let named = self.columns.iter().zip(cells).map(|(column, cell)| (column.into(), cell.into()));
        matches_header.then(|| (Row::Cells(Fields::from_pairs(named)), length))
    }

    /// Whether an unparsed `line` has enough delimiters to be a malformed row.
    pub fn is_malformed_row(&self, line: &str) -> bool {
        self.delimiter != b' ' && 2 * line.bytes().filter(|byte| *byte == self.delimiter).count() >= self.columns.len()
    }
}

/// Detects table headers. It runs for every line of unknown format, so each delimiter's parser is built once.
#[derive(Default)]
pub struct HeaderDetector {
    candidates: [Option<Table>; DELIMITERS.len()],
    /// No mapping matched the rows under the last candidate, so the next line is probably one of those rows.
    in_unknown_table: bool,
}

impl HeaderDetector {
    /// Accepts the first line of `text` as a header if the following rows match it, up to one that `is_recognised`.
    pub fn detect_table(&mut self, text: &str, is_recognised: impl Fn(&Fields) -> bool) -> Option<(Table, usize)> {
        let header = text.lines().next()?;
        let max_rows = if std::mem::take(&mut self.in_unknown_table) { 1 } else { MAX_PROBED_ROWS };
        let is_heading =
            |cell: &str| cell.len() <= MAX_HEADING_BYTES && !cell.starts_with(|first: char| first.is_ascii_digit());
        DELIMITERS.into_iter().zip(&mut self.candidates).find_map(|(delimiter, candidate)| {
            let headings = header.split(char::from(delimiter));
            if !headings.clone().all(is_heading) || headings.filter(|heading| !heading.is_empty()).count() < 2 {
                return None;
            }
            let table = candidate.get_or_insert_with(|| Table::new(delimiter, true, "", Vec::new()));
            table.columns = table.cells.read_cells(header, MAX_COLUMNS)?.0.map(normalize_column_name).collect();
            header.clone_into(&mut table.header);
            let filler = text[header.len()..]
                .split_inclusive('\n')
                .take(MAX_PROBED_ROWS)
                .take_while(|line| line.bytes().all(|byte| byte == delimiter || byte == b'"' || is_filler(byte)));
            let mut rest = &text[header.len() + filler.map(str::len).sum::<usize>()..];
            // Event Viewer gives its last column no heading.
            if table.parse_row(rest).is_none() && rest.lines().next()?.contains(",\"") {
                table.columns.push("message".into());
            }
            for _ in 0..max_rows {
                let (row, length) = table.parse_row(rest)?;
                if matches!(row, Row::Cells(fields) if is_recognised(&fields)) {
                    return Some((candidate.take()?, header.len()));
                }
                rest = rest[length..].trim_start_matches(['\r', '\n']);
            }
            self.in_unknown_table = true;
            None
        })
    }
}
