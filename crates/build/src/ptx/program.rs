//! Cuts PTX into its top-level items. This is no full parser: it reads what LLVM prints.

use std::mem;

use super::declaration::Declaration;

/// All that one run of the compiler printed.
pub(crate) struct Program {
    /// The `.version` directive.
    pub(super) version: String,
    pub(super) items: Vec<Item>,
}

/// A top-level declaration or definition.
#[derive(Clone)]
pub(crate) struct Item {
    pub(crate) name: String,
    pub(super) kind: Kind,
    /// Its lines, without comments, blank lines or indentation.
    pub(super) text: String,
    pub(super) comments: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Entry,
    Function,
    /// An `.extern .shared` array: the block's dynamic shared memory.
    SharedMemory,
    Data,
}

impl Program {
    pub(crate) fn parse(ptx: &str) -> Self {
        let mut program = Self { version: String::new(), items: Vec::new() };
        let (mut text, mut comments) = (String::new(), Vec::new());
        let mut depth = 0;
        for line in strip_block_comments(ptx).lines() {
            let (code, comment) = line.split_once("//").unwrap_or((line, ""));
            if !comment.is_empty() {
                comments.push(comment.trim().to_owned());
            }
            let words: Vec<_> = code.split_whitespace().collect();
            let code = words.join(" ");
            match words.first() {
                None | Some(&(".target" | ".address_size")) => {}
                Some(&".version") => program.version = code,
                Some(_) => {
                    depth += code.matches('{').count();
                    depth = depth.saturating_sub(code.matches('}').count());
                    text += &code;
                    text.push('\n');
                    if depth == 0 && code.ends_with([';', '}']) {
                        let item = Item::new(mem::take(&mut text), mem::take(&mut comments));
                        program.items.push(item);
                    }
                }
            }
        }
        program
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|item| item.kind == Kind::Entry)
    }
}

impl Item {
    fn new(text: String, comments: Vec<String>) -> Self {
        let first_line = text.lines().next().unwrap_or_default();
        let has = |directive| first_line.split(' ').any(|word| word == directive);
        let kind = if has(".entry") {
            Kind::Entry
        } else if has(".func") {
            Kind::Function
        } else if has(".extern") && has(".shared") {
            Kind::SharedMemory
        } else {
            Kind::Data
        };
        // Only directives, numbers and a function's return value come before the name.
        let name = words(&text)
            .find(|word| {
                !word.starts_with(|c: char| c == '.' || c.is_ascii_digit())
                    && !word.starts_with("func_retval")
            })
            .unwrap_or_default()
            .to_owned();
        Self { name, kind, text, comments }
    }

    /// Whether it is a kernel that can be launched. A macro declares none for one that is not needed.
    pub(crate) fn has_threads(&self) -> bool {
        Declaration::find(&self.comments).map_or(true, |declared| declared.threads > 0)
    }

    /// The opcode of each instruction with its modifiers, such as `ld.global.u32`, and the first
    /// word of each directive in the body.
    pub(crate) fn opcodes(&self) -> impl Iterator<Item = &str> {
        let (_, body) = self.text.split_once('{').unwrap_or_default();
        body.split(';').filter_map(|statement| {
            let is_label_or_guard = |word: &str| word.ends_with(':') || word.starts_with('@');
            let mut words = statement.split([' ', '\n', '{', '}']);
            words.find(|word| !word.is_empty() && !is_label_or_guard(word))
        })
    }
}

/// Symbols, registers, directives and numbers.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_word_character(c)).filter(|word| !word.is_empty())
}

pub(super) fn is_word_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '$' | '%' | '.')
}

/// Removes `/* */` comments, which inline assembly uses to mention operands that it does not read.
fn strip_block_comments(mut ptx: &str) -> String {
    let mut stripped = String::with_capacity(ptx.len());
    while let Some((before, after)) = ptx.split_once("/*") {
        stripped += before;
        let in_line_comment = stripped.rsplit('\n').next().is_some_and(|line| line.contains("//"));
        ptx = if in_line_comment { after } else { after.split_once("*/").unwrap_or_default().1 };
        stripped.push(' ');
    }
    stripped + ptx
}
