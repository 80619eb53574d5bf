//! Text files.

use crate::{Error, Result};
use std::{fs::File, io::Read, path::Path};

/// Reads a file of at most `limit` bytes, in UTF-8 or whatever its byte order mark says.
pub fn read_text(path: impl AsRef<Path>, limit: u64) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit.saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(Error::TooLong { limit });
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
