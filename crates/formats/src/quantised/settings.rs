//! Which of a configuration's settings is a layer's.

use super::groups::Groups;
use crate::{Error, Result};
use itertools::Itertools;
use regex_lite::Regex;

/// How well a setting's target suits a layer. The least comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    Named,
    /// It is for a class of layers, or for all.
    General,
    /// It names others. Libraries rename layers as they save them, so it may still be the one.
    Elsewhere,
    /// Its pattern has what only Python can match, such as a look-ahead.
    Unknown,
}

impl Fit {
    /// As by Python's `re.match`.
    pub(super) fn of_pattern(pattern: &str, layer: &str) -> Self {
        match Regex::new(&format!("^(?:{pattern})")) {
            Ok(pattern) if pattern.is_match(layer) => Self::Named,
            Ok(_) => Self::Elsewhere,
            Err(_) => Self::Unknown,
        }
    }
}

/// Opens a layer by the likeliest `settings`. If there are several, its tensors' shapes must decide.
/// There is none if there are no settings.
pub(super) fn choose<S>(
    settings: Vec<(Fit, S)>,
    open: impl FnMut(S) -> Result<Groups>,
) -> Option<Result<Groups>> {
    let best = settings.iter().map(|(fit, _)| *fit).min()?;
    let likely = settings.into_iter().filter(|(fit, _)| *fit == best || *fit == Fit::Unknown);
    let (mut opened, mut errors): (Vec<_>, Vec<_>) =
        likely.map(|it| it.1).map(open).partition_result();
    // The layer may be of the setting that lacks a companion, though another needs none.
    if let Some(at) = errors.iter().position(|it| matches!(it, Error::MissingCompanion { .. })) {
        return Some(Err(errors.swap_remove(at)));
    }
    match opened.pop() {
        Some(one) if opened.iter().all(|other| one.decodes_as(other)) => Some(Ok(one)),
        Some(one) => Some(Err(one
            .codes
            .stored
            .bad("fits several settings of the configuration, which differ"))),
        None => errors.into_iter().next().map(Err),
    }
}
