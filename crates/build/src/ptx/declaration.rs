//! What a kernel says about itself.
//!
//! Rust has no attributes for a target, launch bounds or a cluster size, so a kernel's body starts
//! with an assembly comment that carries them:
//!
//! ```text
//! // falchion-entry target=90 specific=1 threads=384 blocks=1 cluster=2 param_align=64 fingerprint=7
//! ```

use crate::Target;

const MARKER: &str = "falchion-entry ";

#[derive(Debug, PartialEq)]
pub(super) struct Declaration {
    pub(super) target: Target,
    /// Threads per block, at most.
    pub(super) threads: u32,
    /// Blocks that must fit on one multiprocessor.
    blocks: u32,
    /// Blocks per cluster.
    cluster: u32,
    /// The parameter's alignment. rustc cannot give one more than 16.
    param_align: u32,
    /// What the host compares with its own idea of the kernel.
    fingerprint: Option<u32>,
}

impl Declaration {
    /// Reads the declaration among a kernel's comments. An error follows the kernel's name.
    pub(super) fn find(comments: &[String]) -> Result<Self, String> {
        let fields = comments
            .iter()
            .find_map(|comment| comment.strip_prefix(MARKER))
            .ok_or("has no `falchion-entry` comment")?;
        let field = |key: &str| {
            fields
                .split_whitespace()
                .find_map(|field| field.strip_prefix(key)?.strip_prefix('=')?.parse::<u32>().ok())
                .ok_or_else(|| format!("has no integer `{key}` in its `falchion-entry` comment"))
        };
        Ok(Self {
            target: Target { capability: field("target")?, specific: field("specific")? != 0 },
            threads: field("threads")?,
            blocks: field("blocks")?,
            cluster: field("cluster")?,
            param_align: field("param_align")?,
            fingerprint: field("fingerprint").ok(),
        })
    }

    /// Writes the declaration into the signature of `entry`, and its fingerprint after the body.
    pub(super) fn apply(&self, entry: &str) -> String {
        let (signature, body) = entry.split_at(entry.find('{').unwrap_or(entry.len()));
        let mut text: String = signature.lines().map(|line| self.align(line) + "\n").collect();
        text += &format!(".maxntid {}\n.minnctapersm {}\n", self.threads, self.blocks);
        if self.cluster > 1 {
            text += &format!(".reqnctapercluster {}\n", self.cluster);
        }
        let last_line = self.fingerprint.map(|digest| format!("// fingerprint {digest}\n"));
        text + body + &last_line.unwrap_or_default()
    }

    fn align(&self, line: &str) -> String {
        const PREFIX: &str = ".param .align ";
        let parameter = line.strip_prefix(PREFIX).and_then(|rest| rest.split_once(' '));
        match parameter {
            Some((align, rest)) if align.parse().is_ok_and(|it: u32| it < self.param_align) => {
                format!("{PREFIX}{} {rest}", self.param_align)
            }
            _ => line.to_owned(),
        }
    }
}
