//! The suite of shapes, or a table of the user's own.

use super::table::{Row, Schema};
use crate::workload::Problem;
use anyhow::Result;
use std::path::Path;

const BUILT_IN: &str = include_str!("shapes.csv");

/// The class of a problem that names none.
const DEFAULT_CLASS: &str = "custom";

const SHAPES: Schema<Problem> = Schema {
    rows: "shapes",
    columns: &["class", "m", "n", "k", "batch", "ragged"],
    required: &["m", "n", "k"],
    read: problem,
};

/// The problems of a file, or the built-in ones.
pub(super) fn load(path: Option<&Path>) -> Result<Vec<Problem>> {
    path.map_or_else(|| SHAPES.parse(BUILT_IN), |path| SHAPES.load(path))
}

fn problem(row: &Row) -> Result<Problem> {
    Ok(Problem {
        class: row.label("class")?.unwrap_or_else(|| DEFAULT_CLASS.into()),
        m: row.extent("m")?,
        n: row.extent("n")?,
        k: row.extent("k")?,
        batch: if row.cell("batch").is_some() { row.extent("batch")? } else { 1 },
        is_ragged: row.flag("ragged")?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use itertools::Itertools;

    fn problem(class: &str, [m, n, k, batch]: [usize; 4]) -> Problem {
        Problem { class: class.into(), m, n, k, batch, is_ragged: false }
    }

    #[test]
    fn the_built_in_suite_has_every_class() {
        let problems = load(None).unwrap();
        let classes = problems.iter().map(|problem| &problem.class).dedup().collect_vec();
        assert_eq!(
            classes,
            ["large", "mid", "skinny", "deep", "unaligned", "batched", "grouped", "everyday"]
        );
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
            assert_eq!(SHAPES.parse(text).unwrap(), [problem("zäh", [1, 20, 300, 4])], "{text}");
        }
    }

    #[test]
    fn cells_are_read_as_spreadsheets_format_them() {
        let text = "class,m,n,k,Batch size\n\"up\nproj\",\"14,336\",4.096,1\u{A0}000,2";
        assert_eq!(SHAPES.parse(text).unwrap(), [problem("up proj", [14_336, 4096, 1000, 2])]);
    }

    #[test]
    fn class_and_batch_may_be_left_out() {
        assert_eq!(SHAPES.parse("m,n,k\n1,2,3").unwrap(), [problem("custom", [1, 2, 3, 1])]);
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
            let refusal = format!("{:#}", SHAPES.parse(text).unwrap_err());
            assert!(refusal.contains(expected), "{refusal}");
        }
    }
}
