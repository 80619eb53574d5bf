//! Reads a table of shapes, as editors and spreadsheets save it.

use crate::failure::remark;
use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;
use falchion_formats::read_text;
use itertools::Itertools;
use std::path::Path;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The columns of one kind of table, and what each of its rows is.
pub(super) struct Schema<T> {
    /// What the rows are called in messages.
    pub(super) rows: &'static str,
    pub(super) columns: &'static [&'static str],
    /// Those by which the header is known, which it must have.
    pub(super) required: &'static [&'static str],
    pub(super) read: fn(&Row) -> Result<T>,
}

/// The cells of one row, by the names of their columns.
pub(super) struct Row<'a> {
    names: &'a [String],
    cells: &'a StringRecord,
}

impl<T> Schema<T> {
    pub(super) fn load(&self, path: &Path) -> Result<Vec<T>> {
        let text = read_text(path, MAX_FILE_BYTES).map_err(Into::into);
        let rows = text.and_then(|text| self.parse(&text));
        rows.with_context(|| format!("cannot read the {} in {}", self.rows, path.display()))
    }

    /// Takes the first delimiter that reveals a header. What stands above the header is a title.
    pub(super) fn parse(&self, text: &str) -> Result<Vec<T>> {
        let kind = self.rows;
        for delimiter in *b",;\t|" {
            let mut rows = rows(text, delimiter)?.into_iter();
            let Some((_, header)) = rows.find(|(_, row)| self.is_header(row)) else { continue };
            let (names, mut items) = (self.names(&header)?, Vec::new());
            for (line, cells) in rows {
                let row = Row { names: &names, cells: &cells };
                let read = || row.check_width().and_then(|()| (self.read)(&row));
                if let Some(label) = summary_label(&cells) {
                    remark!(
                        "note: skipping line {line} of the {kind} file: {label:?} is a summary"
                    );
                } else if !row.is_comment() {
                    items.push(read().with_context(|| format!("line {line}"))?);
                } else if read().is_ok() {
                    remark!("note: skipping line {line} of the {kind} file: it is commented out");
                }
            }
            ensure!(!items.is_empty(), "it has a header but no {kind}");
            return Ok(items);
        }
        let (last, others) = self.required.split_last().expect("some column is required");
        let (others, example) = (others.join(", "), self.columns.join(","));
        bail!("it has no header that names the columns {others} and {last}, such as `{example}`")
    }

    /// A first column may be named `#`, but a comment that mentions the columns is no header.
    fn is_header(&self, row: &StringRecord) -> bool {
        let has = |name: &&str| row.iter().any(|cell| cell.eq_ignore_ascii_case(name));
        row[0].strip_prefix('#').is_none_or(str::is_empty) && self.required.iter().all(has)
    }

    /// Those in a `header`, in lower case.
    fn names(&self, header: &StringRecord) -> Result<Vec<String>> {
        let name = |cell: &str| match &*cell.to_lowercase().replace(' ', "_") {
            "batches" | "batch_size" | "batch_count" => "batch".into(),
            _ => cell.to_lowercase(),
        };
        let names = header.iter().map(name).collect_vec();
        let (known, other): (Vec<_>, Vec<_>) =
            names.iter().partition(|name| self.columns.contains(&name.as_str()));
        if let Some(name) = known.iter().duplicates().next() {
            bail!("its header has two columns named {name}");
        }
        // A misspelt one would otherwise go unnoticed.
        for name in other.iter().filter(|name| !["", "#"].contains(&name.as_str())) {
            remark!("warning: ignoring the column {name:?} of the {} file", self.rows);
        }
        Ok(names)
    }
}

impl Row<'_> {
    /// Unless it is empty, or the table has no such column.
    pub(super) fn cell(&self, name: &str) -> Option<&str> {
        let column = self.names.iter().position(|found| found == name)?;
        self.cells.get(column).filter(|cell| !cell.is_empty())
    }

    pub(super) fn extent(&self, name: &str) -> Result<usize> {
        let text = self.cell(name).with_context(|| format!("{name} is missing"))?;
        parse_extent(text).with_context(|| {
            format!("{name} is {text:?}, and must be a positive whole number such as 4096")
        })
    }

    /// An empty one is not set.
    pub(super) fn flag(&self, name: &str) -> Result<bool> {
        match &*self.cell(name).unwrap_or("0").to_lowercase() {
            "0" | "no" | "false" => Ok(false),
            "1" | "yes" | "true" => Ok(true),
            other => bail!("{name} is {other:?}, and must be 0 or 1"),
        }
    }

    /// On one line, though a spreadsheet's cell may be wrapped.
    pub(super) fn label(&self, name: &str) -> Result<Option<String>> {
        let Some(label) = self.cell(name).map(|it| it.split_whitespace().join(" ")) else {
            return Ok(None);
        };
        ensure!(!label.contains(char::is_control), "the {name} {label:?} is not plain text");
        Ok(Some(label))
    }

    fn check_width(&self) -> Result<()> {
        let (found, named) = (self.cells.len(), self.names.len());
        let has_no_more = self.cells.iter().skip(named).all(str::is_empty);
        ensure!(has_no_more, "it has {found} cells, and the header has {named}");
        Ok(())
    }

    /// A comment starts with `#`, but so does a numbered name such as `#1 layer`.
    fn is_comment(&self) -> bool {
        let row = self.cells;
        let Some(rest) = row[0].strip_prefix('#') else { return false };
        // An open quote has taken in the rows below, which must not vanish with it.
        if row.as_slice().contains('\n') {
            return false;
        }
        let is_extent = ["m", "n", "k", "batch"].contains(&&*self.names[0]);
        let is_alone = row.iter().skip(1).all(str::is_empty);
        is_extent || is_alone || !rest.starts_with(|first: char| first.is_ascii_digit())
    }
}

/// The rows that are not blank, each with its line number.
fn rows(text: &str, delimiter: u8) -> Result<Vec<(usize, StringRecord)>> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut format = csv::ReaderBuilder::new();
    format.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
    let mut rows = Vec::new();
    for row in format.from_reader(text.as_bytes()).into_records() {
        let row = row?;
        let position = row.position().expect("a reader gives each row its position");
        // That is where the last row ended, before any blank lines.
        let blank = text.bytes().skip(position.byte() as usize).take_while(|&byte| byte == b'\n');
        let line = position.line() as usize + blank.count();
        if row.iter().any(|cell| !cell.is_empty()) {
            rows.push((line, row));
        }
    }
    Ok(rows)
}

/// The cell that marks a row as one that a spreadsheet worked out from the others.
fn summary_label(row: &StringRecord) -> Option<&str> {
    const LABELS: [&str; 6] = ["total", "totals", "subtotal", "sum", "average", "mean"];
    let label = row.iter().find(|cell| !cell.is_empty())?;
    let text = label.trim_end_matches(':').to_lowercase();
    // Subtotals are labelled as in "large Total" and "Grand Total".
    (LABELS.contains(&&*text) || text.ends_with(" total")).then_some(label)
}

/// Accepts "4096.0", "4.096E+03" and "4,096", but not "1.000", which may be one or a thousand.
fn parse_extent(text: &str) -> Option<usize> {
    let digits = if text.contains(['e', 'E']) {
        text.parse::<f64>().ok()?.to_string()
    } else {
        let whole = [".0", ".00", ",0", ",00"].iter().find_map(|zeros| text.strip_suffix(zeros));
        ungrouped(whole.unwrap_or(text))?
    };
    digits.parse().ok().filter(|&extent| extent > 0)
}

/// A number without the marks between its thousands.
fn ungrouped(text: &str) -> Option<String> {
    let groups = text.split([',', '.', '\'', ' ', '\u{A0}', '\u{202F}']).collect_vec();
    let is_clear = match groups[..] {
        [_, "000"] if text.contains([',', '.']) => false,
        [first, ref rest @ ..] if !rest.is_empty() => {
            let starts_well = (1..=3).contains(&first.len()) && !first.starts_with('0');
            starts_well && rest.iter().all(|group| group.len() == 3)
        }
        _ => true,
    };
    is_clear.then(|| groups.concat())
}
