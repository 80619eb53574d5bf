//! One kernel as a PTX module of its own.

use std::collections::HashSet;

use super::declaration::Declaration;
use super::program::{Item, Kind, Program, is_word_character, words};
use super::requirements;
use crate::Target;
use crate::error::{Defect, Error, Result};

/// A kernel and the data that it refers to. Its text depends neither on the other kernels of the
/// program nor on where the source lies.
pub(crate) struct Module {
    pub(crate) name: String,
    pub(crate) target: Target,
    pub(crate) text: String,
    entry: Item,
    callee: Option<String>,
}

impl Module {
    pub(crate) fn extract(program: &Program, entry: &Item) -> Result<Self> {
        let name = entry.name.clone();
        let declaration = Declaration::find(&entry.comments)
            .map_err(|problem| Error::Declaration { name: name.clone(), problem })?;
        let target = declaration.target;
        let entry = Item { text: declaration.apply(&entry.text), ..entry.clone() };

        let mut used = Vec::new();
        collect_used(program, &entry, &mut Vec::new(), &mut used);
        let callee = used.iter().find(|it| it.kind == Kind::Function).map(|it| it.name.clone());
        used.retain(|item| item.kind == Kind::Data);

        let mut text = format!("{}\n.target {target}\n.address_size 64\n", program.version);
        let shared_memory = program.items.iter().filter(|item| item.kind == Kind::SharedMemory);
        for item in shared_memory.chain(used.iter().copied()).chain([&entry]) {
            text.push('\n');
            text += &with_stable_names(&item.text, &used);
        }
        Ok(Self { name, target, text, entry, callee })
    }

    pub(crate) fn check(&self) -> Result<(), Defect> {
        // Calls come first, because a call is often why a value is in local memory.
        if let Some(callee) = &self.callee {
            return Err(Defect::Call { callee: format!("{:#}", rustc_demangle::demangle(callee)) });
        }
        let opcodes: HashSet<_> = self.entry.opcodes().collect();
        let has = |part| opcodes.iter().any(|opcode| opcode.split('.').any(|it| it == part));
        if has("call") {
            return Err(Defect::Call { callee: "a function through a pointer".to_owned() });
        }
        if indexes_its_frame(&self.entry) {
            return Err(Defect::RunTimeIndex);
        }
        if has("local") || has("alloca") {
            return Err(Defect::AddressTaken);
        }
        requirements::check(&self.entry, self.target)
    }
}

/// Whether it reaches local memory by anything but a fixed offset from the frame pointer.
fn indexes_its_frame(entry: &Item) -> bool {
    let registers = |line| words(line).filter(|word| word.starts_with('%'));
    let is_frame = |register: &str| register.starts_with("%SP");
    let from_frame = entry.text.lines().filter(|line| registers(line).skip(1).any(is_frame));
    let fixed: HashSet<_> = from_frame.filter_map(|line| registers(line).next()).collect();
    let accesses = entry.text.lines().filter(|line| line.contains(".local"));
    let mut bases = accesses.filter_map(|line| registers(line.split_once('[')?.1).next());
    bases.any(|base| !is_frame(base) && !fixed.contains(base))
}

/// Lists what `item` refers to, directly or through data, each after all that it refers to itself.
fn collect_used<'a>(
    program: &'a Program,
    item: &Item,
    seen: &mut Vec<&'a str>,
    used: &mut Vec<&'a Item>,
) {
    for word in words(&item.text).filter(|word| !word.starts_with(['%', '.'])) {
        // From the end, because a definition follows its forward declaration.
        let Some(referent) = program.items.iter().rfind(|it| it.name == word) else { continue };
        if referent.kind == Kind::Entry || seen.contains(&word) {
            continue;
        }
        seen.push(&referent.name);
        if referent.kind == Kind::Data {
            collect_used(program, referent, seen, used);
        }
        used.push(referent);
    }
}

/// Labels hold their function's place in the program, and the names of private data hold hashes.
fn with_stable_names(text: &str, data: &[&Item]) -> String {
    let is_private =
        |item: &Item| !item.text.starts_with(".visible") && !item.text.starts_with(".extern");
    let mut renamed = String::with_capacity(text.len());
    for piece in text.split_inclusive(|c| !is_word_character(c)) {
        let word = piece.trim_end_matches(|c| !is_word_character(c));
        if let Some((_, block)) = word.strip_prefix("$L__BB").and_then(|it| it.split_once('_')) {
            renamed += &format!("$L__BB_{block}");
        } else if let Some(index) = data.iter().position(|it| it.name == word && is_private(it)) {
            renamed += &format!("$data_{index}");
        } else {
            renamed += word;
        }
        renamed += &piece[word.len()..];
    }
    renamed
}
