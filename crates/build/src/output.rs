//! Writes modules to folders, touching only the files that change.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use lzma_rust2::{LzmaOptions, LzmaReader, LzmaWriter};

use crate::error::{IoContext, Result};
use crate::ptx::Module;
use crate::{Kernel, files};

/// Where kernels go that are nearly the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Twins {
    Apart,
    Together,
}

impl Twins {
    /// That of the files for the one of `kernels` that has this `name`.
    fn stem(self, name: &str, kernels: &[Kernel]) -> String {
        let shared = |name: &str| {
            let name = name.trim_end_matches("_sm90").trim_end_matches("_deep");
            name.replace("_bf16_", "_f16_").replace("_f16_", "_f16-bf16_")
        };
        let has_twin = kernels.iter().any(|it| it.name != name && shared(&it.name) == shared(name));
        if self == Self::Together && has_twin { shared(name) } else { name.to_owned() }
    }
}

/// Writes each of `kernels`, and the index by which `entry!` finds its module, or that it has none.
pub(crate) fn write_compressed(kernels: &[Kernel], twins: Twins, dir: &Path) -> Result<()> {
    // Machine code is made for kernels that ship, which are worth six times as long for a fifth less.
    let preset = if kernels.iter().any(|it| it.hopper_cubin_file.is_some()) { 6 } else { 1 };
    fs::create_dir_all(dir).at(dir)?;
    let mut contents = BTreeMap::<String, Vec<u8>>::new();
    let mut add = |file: String, source: &Path| -> Result<String> {
        let bytes = contents.entry(file.clone()).or_default();
        let start = bytes.len();
        bytes.extend(fs::read(source).at(source)?);
        Ok(format!("(include_bytes!({file:?}), [{start}, {}])", bytes.len()))
    };
    let mut index = String::from("// Written by falchion-build.\n&[\n");
    for Kernel { name, ptx_file, hopper_cubin_file, .. } in kernels {
        let stem = twins.stem(name, kernels);
        let ptx = add(format!("{stem}.ptx.lzma"), ptx_file)?;
        let cubin = match hopper_cubin_file {
            Some(file) => format!("Some({})", add(format!("{stem}.sm_90.cubin.lzma"), file)?),
            None => "None".to_owned(),
        };
        index += &format!("    ({name:?}, {ptx}, {cubin}),\n");
    }
    for (file, bytes) in &contents {
        let path = dir.join(file);
        if decompress(&path).ok().as_ref() != Some(bytes) {
            fs::write(&path, compress(bytes, preset).at(&path)?).at(&path)?;
        }
    }
    files::write_if_changed(&dir.join("index.rs"), index + "]\n")?;
    files::remove_where(dir, |file| {
        (file.ends_with(".ptx.lzma") || file.ends_with(".cubin.lzma"))
            && !contents.contains_key(file)
    })
}

pub(crate) fn plain_file(module: &Module, dir: &Path) -> PathBuf {
    dir.join(format!("{}.ptx", module.name))
}

/// Writes plain PTX. What `ptxas` made of a module stays in `dir` only while the module is the same.
pub(crate) fn write_plain(modules: &[Module], dir: &Path) -> Result<()> {
    fs::create_dir_all(dir).at(dir)?;
    let (unchanged, changed): (Vec<_>, Vec<_>) =
        modules.iter().partition(|module| files::holds(&plain_file(module, dir), &module.text));
    files::remove_where(dir, |file| {
        unchanged.iter().all(|module| file.split('.').next() != Some(&module.name))
    })?;
    changed.iter().try_for_each(|it| files::write_if_changed(&plain_file(it, dir), &it.text))
}

/// A kernel repeats itself at distances beyond gzip's window.
fn compress(bytes: &[u8], preset: u32) -> io::Result<Vec<u8>> {
    let size = Some(bytes.len() as u64);
    let mut encoder =
        LzmaWriter::new_use_header(Vec::new(), &LzmaOptions::with_preset(preset), size)?;
    encoder.write_all(bytes)?;
    encoder.finish()
}

fn decompress(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    LzmaReader::new_mem_limit(&*fs::read(path)?, u32::MAX, None)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Target;

    #[test]
    fn twins_share_a_file_only_on_request() {
        let dir = tempfile::tempdir().unwrap();
        let kernels = ["a_bf16_x", "a_f16_x", "b_f16_x"].map(|name| {
            let ptx_file = dir.path().join(name);
            fs::write(&ptx_file, name).unwrap();
            let (name, target) = (name.to_owned(), Target::SM_80);
            Kernel { name, target, registers: None, ptx_file, hopper_cubin_file: None }
        });
        let read = |stem| decompress(&dir.path().join(format!("{stem}.ptx.lzma"))).ok();
        write_compressed(&kernels, Twins::Together, dir.path()).unwrap();
        assert_eq!(read("a_f16-bf16_x").unwrap(), b"a_bf16_xa_f16_x");
        assert_eq!(read("b_f16_x").unwrap(), b"b_f16_x");
        let index = fs::read_to_string(dir.path().join("index.rs")).unwrap();
        assert!(
            index.contains(
                r#"("a_f16_x", (include_bytes!("a_f16-bf16_x.ptx.lzma"), [8, 15]), None)"#
            )
        );

        write_compressed(&kernels, Twins::Apart, dir.path()).unwrap();
        assert_eq!((read("a_f16_x").unwrap(), read("a_f16-bf16_x")), (b"a_f16_x".to_vec(), None));
    }
}
