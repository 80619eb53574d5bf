//! `cargo xtask fit-costs`: reads the timings, and rewrites the cost model's constants.

mod fit;
mod timings;

use anyhow::{Context, Result, bail, ensure};
use falchion_gemm_device::Constants;
use fit::Score;
use itertools::{Either, Itertools};
use std::{env, fs};

/// One shape in so many is kept from a first fit, to show how well that does on new shapes.
const HELD_OUT: usize = 5;

fn main() -> Result<()> {
    let Some((table, source)) = env::args().skip(1).collect_tuple() else {
        bail!("usage: falchion-fit-costs TIMINGS.csv CONSTANTS.rs");
    };
    let text = fs::read_to_string(&table)
        .with_context(|| format!("cannot read {table}, which `falchion calibrate` writes"))?;
    let (shapes, skipped) = timings::read(&text).with_context(|| format!("in {table}"))?;
    let count: usize = shapes.iter().map(Vec::len).sum();
    println!(
        "{count} timings of {} shapes; {skipped} more are of choices that are gone",
        shapes.len()
    );
    ensure!(shapes.len() >= HELD_OUT, "a fit needs at least {HELD_OUT} shapes");

    let (held_out, training): (Vec<_>, Vec<_>) =
        shapes.iter().cloned().enumerate().partition_map(|(index, shape)| {
            if index % HELD_OUT == 0 { Either::Left(shape) } else { Either::Right(shape) }
        });
    let text = fs::read_to_string(&source).with_context(|| format!("cannot read {source}"))?;
    let (before, free) = (Constants::HOPPER, names_in(&text));
    ensure!(!free.is_empty(), "{source} gives no constant");
    let (trial, after) = (fit::fit(&training, &free)?, fit::fit(&shapes, &free)?);
    for (name, shapes, constants) in [
        ("All shapes, before", &shapes, before),
        ("All shapes, after", &shapes, after),
        ("Held out, before", &held_out, before),
        ("Held out, fitted to the rest", &held_out, trial),
    ] {
        println!("{name:30} {}", Score::of(shapes, &constants));
    }
    fs::write(&source, rewrite(&text, after)).with_context(|| format!("cannot write {source}"))
}

/// Of the constants that `source` gives.
fn names_in(source: &str) -> Vec<&'static str> {
    let is_given = |name: &&str| source.contains(&format!("\n    {name}: "));
    { Constants::HOPPER }.each_mut().map(|(name, _)| name).filter(is_given).collect()
}

/// `source` with these values in its lines of the form `name: value,`.
fn rewrite(source: &str, mut constants: Constants) -> String {
    let mut lines = source.lines().map(str::to_owned).collect_vec();
    for (name, &mut value) in constants.each_mut() {
        let start = format!("    {name}: ");
        let Some(line) = lines.iter_mut().find(|line| line.starts_with(&start)) else { continue };
        if line[start.len()..].trim_end_matches(',').parse() != Ok(value) {
            let is_moderate = (0.01..1000.0).contains(&value);
            *line =
                start + &if is_moderate { format!("{value:?},") } else { format!("{value:e},") };
        }
    }
    lines.join("\n") + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCE: &str = include_str!("../../gemm-device/src/cost/hopper.rs");

    #[test]
    fn each_constant_is_in_one_source() {
        let scientific = include_str!("../../gemm-device/src/cost/hopper_scientific.rs");
        let all = { Constants::HOPPER }.each_mut().map(|(name, _)| name).collect_vec();
        assert_eq!([names_in(SOURCE), names_in(scientific)].concat(), all);
    }

    #[test]
    fn only_the_lines_of_new_values_are_rewritten() {
        let mut constants = Constants::HOPPER;
        assert_eq!(rewrite(SOURCE, constants), SOURCE);
        constants.each_mut().zip([2.0, 1.5e7]).for_each(|((_, value), new)| *value = new);
        let rewritten = rewrite(SOURCE, constants);
        let changed = rewritten.lines().zip(SOURCE.lines()).filter(|(new, old)| new != old);
        let values = changed.map(|(new, _)| new.split_once(": ").unwrap().1).collect_vec();
        assert_eq!(values, ["2.0,", "1.5e7,"]);
    }
}
