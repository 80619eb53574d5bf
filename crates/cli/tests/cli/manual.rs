//! The `falchion` commands of the manual's shell blocks.

use crate::array::Array;
use crate::sandbox::{Sandbox, backend};
use std::fs;

const PAGES: [&str; 3] = [
    include_str!("../../../../docs/cli.md"),
    include_str!("../../../../docs/contributing.md"),
    include_str!("../../../../docs/performance.md"),
];
const REPORTS: [&str; 3] = ["--json", "--chart", "-o"];

fn blocks(fence: &str) -> impl Iterator<Item = &'static str> {
    let starts = PAGES.iter().flat_map(move |page| page.split(fence).skip(1));
    starts.map(|rest| rest.split_once("```").unwrap().0)
}

#[test]
fn each_command_succeeds() {
    let sandbox = Sandbox::new();
    sandbox.save("x.npy", &Array::random(&[8, 8], 1));
    sandbox.save_tensors("model.safetensors", &[("dense.weight", &Array::random(&[4, 8], 2))]);
    for bits in ["queries.npy", "codes.npy"] {
        sandbox.fill(bits, "|b1", &[2, 8], true);
    }
    let tables = Vec::from_iter(blocks("```csv\n"));
    let [shapes, layers] = tables[..] else { panic!("expected two tables: {tables:?}") };
    fs::create_dir(sandbox.path("docs")).unwrap();

    let script = String::from_iter(blocks("```sh\n")).replace("\\\n", "");
    let lines = Vec::from_iter(script.lines().filter_map(|line| line.strip_prefix("falchion ")));
    assert!(!lines.is_empty());
    for line in lines {
        // The manual's own tables stand in for any that a command names.
        for table in line.split(' ').filter(|word| word.ends_with(".csv")) {
            sandbox.write(table, if line.contains("--models") { layers } else { shapes });
        }
        let mut words = shlex::split(line).unwrap();
        if let "bench" | "calibrate" = &*words[0] {
            // To time anything takes a GPU and minutes, so these list their cases and write no report.
            while let Some(at) = words.iter().position(|word| REPORTS.contains(&&**word)) {
                words.drain(at..at + 2);
            }
            words.push("--list".into());
        } else {
            words.push(format!("--backend={}", backend()));
        }
        sandbox.succeed(&words.join(" "));
    }
}
