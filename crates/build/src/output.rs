//! Writes modules to folders, touching only the files that change.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use lzma_rust2::{LzmaOptions, LzmaReader, LzmaWriter};

use crate::error::{IoContext, Result};
use crate::ptx::Module;
use crate::{Kernel, files};

/// Writes each of `kernels`, and the index by which `entry!` finds its module, or that it has none.
pub(crate) fn write_compressed(kernels: &[Kernel], dir: &Path) -> Result<()> {
    // Machine code is made for kernels that ship, which are worth six times as long for a fifth less.
    let preset = if kernels.iter().any(|it| it.hopper_cubin_file.is_some()) { 6 } else { 1 };
    fs::create_dir_all(dir).at(dir)?;
    let mut written = Vec::new();
    let mut write = |name: String, source: &Path| -> Result<String> {
        let (bytes, path) = (fs::read(source).at(source)?, dir.join(&name));
        if decompress(&path).ok().is_none_or(|old| old != bytes) {
            fs::write(&path, compress(&bytes, preset).at(&path)?).at(&path)?;
        }
        written.push(name.clone());
        Ok(format!("include_bytes!({name:?})"))
    };
    let mut index = String::from("// Written by falchion-build.\n&[\n");
    for Kernel { name, ptx_file, hopper_cubin_file, .. } in kernels {
        let ptx = write(format!("{name}.ptx.lzma"), ptx_file)?;
        let cubin = match hopper_cubin_file {
            Some(file) => format!("Some({})", write(format!("{name}.sm_90.cubin.lzma"), file)?),
            None => "None".to_owned(),
        };
        index += &format!("    ({name:?}, {ptx}, {cubin}),\n");
    }
    files::write_if_changed(&dir.join("index.rs"), index + "]\n")?;
    files::remove_where(dir, |file| {
        (file.ends_with(".ptx.lzma") || file.ends_with(".cubin.lzma"))
            && written.iter().all(|it| it != file)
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
