//! From a defect back to the source, through PTX that was compiled with line tables.

use std::collections::HashMap;
use std::path::Path;

use super::requirements;
use crate::error::{Defect, SourceLine};

/// The last line of the `package` to have made any code before the instruction with the `defect`.
/// That instruction may be in a library's function which the line calls.
pub(crate) fn place_of(
    ptx: &str,
    kernel: &str,
    defect: &Defect,
    package: &Path,
) -> Option<SourceLine> {
    let own_files: HashMap<_, _> = ptx.lines().filter_map(|line| own_file(line, package)).collect();
    let (_, body) = ptx.split_once(&format!(".entry {kernel}("))?;
    let mut place = None;
    for line in body.lines().take_while(|line| !line.contains(".entry ")) {
        let words: Vec<_> =
            line.split([' ', '\t', ',', ';', '{']).filter(|it| !it.is_empty()).collect();
        if words.first() == Some(&".loc") {
            // `.loc FILE LINE COLUMN`, and perhaps `inlined_at FILE LINE COLUMN`.
            let places = words.windows(3).filter(|it| matches!(it[0], ".loc" | "inlined_at"));
            let mut own =
                places.filter_map(|it| Some((own_files.get(it[1])?, it[2].parse().ok()?)));
            place = own.find(|&(_, line)| line > 0).or(place);
        } else if place.is_some() && words.iter().any(|word| shows(defect, word)) {
            return place.map(|(file, line)| SourceLine { file: file.into(), line });
        }
    }
    None
}

/// The number and the path in `.file NUMBER "PATH"`, if that is in the `package`.
fn own_file<'a>(line: &'a str, package: &Path) -> Option<(&'a str, &'a Path)> {
    let (number, path) =
        line.trim().strip_prefix(".file")?.trim().split_once(char::is_whitespace)?;
    Some((number, Path::new(path.trim_matches('"')).strip_prefix(package).ok()?))
}

fn shows(defect: &Defect, word: &str) -> bool {
    match defect {
        Defect::Call { .. } => word.split('.').next() == Some("call"),
        Defect::RunTimeIndex => word.starts_with("ld.local"),
        Defect::AddressTaken => word.starts_with("st.") && word.contains(".local"),
        Defect::Unsupported { feature, .. } => [feature.clone(), format!("*.{feature}")]
            .iter()
            .any(|it| requirements::matches(it, word)),
        _ => false,
    }
}
