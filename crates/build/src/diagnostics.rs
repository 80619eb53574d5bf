//! The compiler's errors, less those that only follow from another.

use serde::Deserialize;

/// One of cargo's JSON messages, if it is the compiler's.
#[derive(Deserialize)]
struct Message {
    message: Diagnostic,
}

#[derive(Deserialize)]
struct Diagnostic {
    level: String,
    message: String,
    code: Option<Code>,
    rendered: String,
    spans: Vec<Span>,
}

#[derive(Deserialize)]
struct Code {
    code: String,
}

#[derive(Deserialize)]
struct Span {
    is_primary: bool,
    expansion: Option<serde::de::IgnoredAny>,
}

/// The errors among cargo's JSON `messages`, as the compiler words them.
///
/// A macro names an epilogue once for each kernel and each bound, so one mistake in that comes
/// back as dozens. If any error is in the source as it was written, those are the ones to mend.
pub(crate) fn errors(messages: &str) -> String {
    let messages = messages.lines().filter_map(|line| serde_json::from_str::<Message>(line).ok());
    let mut errors: Vec<Diagnostic> = Vec::new();
    for Message { message } in messages {
        if message.level == "error" && errors.iter().all(|it| it.message != message.message) {
            errors.push(message);
        }
    }
    let is_as_written =
        |error: &Diagnostic| error.spans.iter().any(|it| it.is_primary && it.expansion.is_none());
    if errors.iter().any(is_as_written) {
        errors.retain(is_as_written);
        // A type that lacks a trait is blamed again wherever it is used.
        let is_unmet_bound =
            |error: &Diagnostic| error.code.as_ref().is_some_and(|it| it.code == "E0277");
        if let Some(first) = errors.iter().position(is_unmet_bound) {
            errors.truncate(first + 1);
        }
    } else {
        errors.truncate(1);
    }
    errors.into_iter().map(|error| error.rendered).collect()
}
