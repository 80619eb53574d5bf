//! Reads a table of problems, as editors and spreadsheets save it.

use crate::{failure::remark, workload::Problem};
use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;
use falchion_formats::read_text;
use itertools::Itertools;
use std::path::Path;

const BUILT_IN: &str = include_str!("shapes.csv");
const MAX_FILE_BYTES: u64 = 1 << 20;

/// The class of a problem that names none.
const DEFAULT_CLASS: &str = "custom";

/// The problems of a file, or the built-in ones.
pub(super) fn load(path: Option<&Path>) -> Result<Vec<Problem>> {
    let Some(path) = path else { return parse(BUILT_IN) };
    let problems =
        read_text(path, MAX_FILE_BYTES).map_err(Into::into).and_then(|text| parse(&text));
    problems.with_context(|| format!("cannot read the shapes in {}", path.display()))
}

/// Keeps the problems of these classes, or all if none is named.
pub(super) fn select(mut problems: Vec<Problem>, classes: &[String]) -> Result<Vec<Problem>> {
    let is_in = |problem: &Problem, class: &str| problem.class.eq_ignore_ascii_case(class.trim());
    for class in classes {
        ensure!(
            problems.iter().any(|problem| is_in(problem, class)),
            "no shape has the class `{class}`; the classes are {}",
            problems.iter().map(|problem| &problem.class).unique().join(", ")
        );
    }
    if !classes.is_empty() {
        problems.retain(|problem| classes.iter().any(|class| is_in(problem, class)));
    }
    Ok(problems)
}

/// Takes the first delimiter that reveals a header. What stands above the header is a title.
fn parse(text: &str) -> Result<Vec<Problem>> {
    for delimiter in *b",;\t|" {
        let mut rows = rows(text, delimiter)?.into_iter();
        let Some((_, header)) = rows.find(|(_, row)| Columns::is_header(row)) else { continue };
        let columns = Columns::new(&header)?;
        let mut problems = Vec::new();
        for (line, row) in rows {
            if let Some(label) = summary_label(&row) {
                remark!("note: skipping line {line} of the shapes file: {label:?} is a summary");
            } else if !columns.is_comment(&row) {
                problems.push(columns.problem(&row).with_context(|| format!("line {line}"))?);
            } else if columns.problem(&row).is_ok() {
                remark!("note: skipping line {line} of the shapes file: it is commented out");
            }
        }
        ensure!(!problems.is_empty(), "it has a header but no shapes");
        return Ok(problems);
    }
    bail!("it has no header that names the columns m, n and k, such as `class,m,n,k,batch`")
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

/// The names in the header, in lower case.
struct Columns(Vec<String>);

impl Columns {
    const KNOWN: [&str; 5] = ["class", "m", "n", "k", "batch"];

    /// A first column may be named `#`, but a comment that mentions the columns is no header.
    fn is_header(row: &StringRecord) -> bool {
        let has = |name| row.iter().any(|cell| cell.eq_ignore_ascii_case(name));
        row[0].strip_prefix('#').is_none_or(str::is_empty) && ["m", "n", "k"].into_iter().all(has)
    }

    /// A comment starts with `#`, but so does a numbered name such as `#1 layer`.
    fn is_comment(&self, row: &StringRecord) -> bool {
        let Some(rest) = row[0].strip_prefix('#') else { return false };
        // An open quote has taken in the rows below, which must not vanish with it.
        if row.as_slice().contains('\n') {
            return false;
        }
        let is_extent = ["m", "n", "k", "batch"].contains(&&*self.0[0]);
        let is_alone = row.iter().skip(1).all(str::is_empty);
        is_extent || is_alone || !rest.starts_with(|first: char| first.is_ascii_digit())
    }

    fn new(header: &StringRecord) -> Result<Self> {
        let name = |cell: &str| match &*cell.to_lowercase().replace(' ', "_") {
            "batches" | "batch_size" | "batch_count" => "batch".into(),
            _ => cell.to_lowercase(),
        };
        let names = header.iter().map(name).collect_vec();
        let (known, other): (Vec<_>, Vec<_>) =
            names.iter().partition(|name| Self::KNOWN.contains(&name.as_str()));
        if let Some(name) = known.iter().duplicates().next() {
            bail!("its header has two columns named {name}");
        }
        // A misspelt `batch` would otherwise go unnoticed.
        for name in other.iter().filter(|name| !["", "#"].contains(&name.as_str())) {
            remark!("warning: ignoring the column {name:?} of the shapes file");
        }
        Ok(Self(names))
    }

    fn problem(&self, row: &StringRecord) -> Result<Problem> {
        ensure!(
            row.iter().skip(self.0.len()).all(str::is_empty),
            "it has {} cells, and the header has {}",
            row.len(),
            self.0.len()
        );
        let cell = |name: &str| {
            let column = self.0.iter().position(|found| found == name)?;
            row.get(column).filter(|cell| !cell.is_empty())
        };
        let extent = |name| {
            let text = cell(name).with_context(|| format!("{name} is missing"))?;
            parse_extent(text).with_context(|| {
                format!("{name} is {text:?}, and must be a positive whole number such as 4096")
            })
        };
        // A spreadsheet's cell may be wrapped.
        let class = cell("class").unwrap_or(DEFAULT_CLASS).split_whitespace().join(" ");
        ensure!(!class.contains(char::is_control), "the class {class:?} is not plain text");
        Ok(Problem {
            class,
            m: extent("m")?,
            n: extent("n")?,
            k: extent("k")?,
            batch: if cell("batch").is_some() { extent("batch")? } else { 1 },
        })
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn problem(class: &str, [m, n, k, batch]: [usize; 4]) -> Problem {
        Problem { class: class.into(), m, n, k, batch }
    }

    #[test]
    fn the_built_in_suite_has_every_class() {
        let problems = load(None).unwrap();
        let classes = problems.iter().map(|problem| &problem.class).dedup().collect_vec();
        assert_eq!(classes, ["large", "mid", "skinny", "deep", "unaligned", "batched"]);
    }

    #[test]
    fn files_are_read_as_people_save_them() {
        for text in [
            "class,m,n,k,batch\nzäh,1,20,3.0E+02,4",
            "CLASS;M;N;K;Batch\r\n\r\n;;;;\r\nzäh;1;20;300,0;4\r\n",
            "My shapes\n\nk, batch, n, m, class,\n# a note\n300.0,4,\"20\", 1 ,zäh,\n",
            "sep=;\rclass;m;n;k;batch\rzäh;1;20;300;4\r",
            "# columns: class,m,n,k\n#\tclass\tm\tn\tk\tbatch\n1\tzäh\t1\t20\t300\t4",
        ] {
            assert_eq!(parse(text).unwrap(), [problem("zäh", [1, 20, 300, 4])], "{text}");
        }
    }

    #[test]
    fn cells_are_read_as_spreadsheets_format_them() {
        let text = "class,m,n,k,Batch size\n\"up\nproj\",\"14,336\",4.096,1\u{A0}000,2";
        assert_eq!(parse(text).unwrap(), [problem("up proj", [14_336, 4096, 1000, 2])]);
    }

    #[test]
    fn class_and_batch_may_be_left_out() {
        assert_eq!(parse("m,n,k\n1,2,3").unwrap(), [problem("custom", [1, 2, 3, 1])]);
    }

    #[test]
    fn a_refusal_names_the_line_and_the_value() {
        for (text, expected) in [
            ("m;n;k\r\n\r\n1;2;3\r\n1.000;2;3", "line 4: m is \"1.000\""),
            ("m,n,k\n1,2.5,3", "line 2: n is \"2.5\""),
            ("m,n,k\n1,2,3\n# a,\"quote\n4,5,6", "line 3: m is"),
            ("m,n,k\n1,0,3", "line 2: n is \"0\""),
            ("m,n,k\n1,2", "line 2: k is missing"),
            ("m,n,k\n4,096,2,3", "line 2: it has 4 cells"),
            ("m,n,k,M\n1,2,3,4", "two columns named m"),
            ("m,n,k\n", "no shapes"),
            ("1,2,3\n", "no header"),
        ] {
            let refusal = format!("{:#}", parse(text).unwrap_err());
            assert!(refusal.contains(expected), "{refusal}");
        }
    }

    #[test]
    fn selection_keeps_the_order_of_the_file() {
        let all = ["a", "b", "c"].map(|class| problem(class, [1; 4])).to_vec();
        let kept = select(all.clone(), &["C".into(), "a".into()]).unwrap();
        assert_eq!(kept, [all[0].clone(), all[2].clone()]);
        assert!(select(all, &["d".into()]).unwrap_err().to_string().ends_with("a, b, c"));
    }
}
