//! A folder to run the program in. Its files go through `npyz` and `safetensors`, not our code.

use crate::array::Array;
use falchion::{Float, Number, bf16, half_t};
use itertools::Itertools;
use npyz::{NpyFile, Order, WriteOptions, WriterBuilder};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use std::{
    collections::BTreeMap,
    env, fs,
    io::Write,
    path::{self, PathBuf},
    process::Command,
};
use tempfile::TempDir;
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

const DRIVER: &str = "libcuda.so.1";

/// The value of `--backend` for all that does not concern the emulator alone.
pub(crate) fn backend() -> String {
    env::var("FALCHION_TEST_BACKEND").unwrap_or_else(|_| "emulator".into())
}

fn program() -> PathBuf {
    let given = env::var_os("FALCHION_TEST_PROGRAM");
    path::absolute(given.unwrap_or_else(|| env!("CARGO_BIN_EXE_falchion").into())).unwrap()
}

/// A tensor's name, type, shape and bytes.
pub(crate) type Stored<'a> = (&'a str, Dtype, &'a [usize], &'a [u8]);

/// The start of a .npy file, which may say what no library would write.
pub(crate) fn npy_header(descr: &str, shape: &str) -> Vec<u8> {
    let text = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}}}\n");
    [b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], text.as_bytes()].concat()
}

pub(crate) struct Sandbox(TempDir);

/// What a run printed, and how it ended.
#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Sandbox {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Holds a 3x5 `a.npy` and a 5x4 `b.npy` in f16, whose product is returned too.
    pub(crate) fn with_operands() -> (Self, Array) {
        let (sandbox, a, b) = (Self::new(), Array::random(&[3, 5], 1), Array::random(&[5, 4], 2));
        sandbox.save("a.npy", &a);
        sandbox.save("b.npy", &b);
        (sandbox, a.times(&b))
    }

    /// From now on the program finds no driver, even on a machine that has one.
    pub(crate) fn hide_driver(&self) {
        fs::write(self.path(DRIVER), "").unwrap();
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs `falchion` with the words of `line`, quoted as for a shell.
    pub(crate) fn run(&self, line: &str) -> Run {
        self.run_logging(None, line)
    }

    /// As [`run`](Self::run), with `RUST_LOG` set to `filter` or else unset.
    pub(crate) fn run_logging(&self, filter: Option<&str>, line: &str) -> Run {
        let mut command = Command::new(program());
        command.env_remove("RUST_LOG").envs(filter.map(|filter| ("RUST_LOG", filter)));
        self.finish(command, line)
    }

    /// As [`run`](Self::run), under a `limit` in the words of `ulimit`.
    pub(crate) fn run_limited(&self, limit: &str, line: &str) -> Run {
        let (mut command, script) =
            (Command::new("sh"), format!("ulimit -c 0 && ulimit {limit} && exec \"$@\""));
        command.env_remove("RUST_LOG").args(["-c", &script, "sh"]).arg(program());
        self.finish(command, line)
    }

    fn finish(&self, mut command: Command, line: &str) -> Run {
        command.args(shlex::split(line).unwrap()).current_dir(&self.0);
        command.envs(self.path(DRIVER).exists().then_some(("LD_LIBRARY_PATH", self.0.path())));
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|s| String::from_utf8(s).unwrap());
        Run { status: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    pub(crate) fn succeed(&self, line: &str) -> Run {
        let run = self.run(line);
        assert_eq!(run.status, Some(0), "{line}: {run:?}");
        run
    }

    /// Runs `falchion gemm` on the [`backend`].
    #[track_caller]
    pub(crate) fn gemm(&self, arguments: &str) -> Run {
        self.succeed(&format!("gemm --backend {} {arguments}", backend()))
    }

    /// Expects status 2, one line that holds `cause`, and every file as it was.
    #[track_caller]
    pub(crate) fn refuse(&self, line: &str, cause: &str) {
        let before = self.files();
        let run = self.run(line);
        let shape = (run.status, run.stderr.lines().count(), &*run.stdout);
        assert_eq!(shape, (Some(2), 1, ""), "{line}: {run:?}");
        assert!(run.stderr.starts_with("error: ") && run.stderr.contains(cause), "{line}: {run:?}");
        assert!(self.files() == before, "{line} changed a file");
    }

    /// As [`refuse`](Self::refuse), for `falchion gemm`, with a `d.npy` to keep.
    #[track_caller]
    pub(crate) fn refuse_gemm(&self, arguments: &str, cause: &str) {
        self.write("d.npy", "an earlier result");
        self.refuse(&format!("gemm --backend {} -o d.npy {arguments}", backend()), cause);
    }

    pub(crate) fn files(&self) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        let paths = fs::read_dir(&self.0).unwrap().map(|entry| entry.unwrap().path());
        paths.map(|path| (path.clone(), fs::read(path).ok())).collect()
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// Saves a .npy file of f16.
    pub(crate) fn save(&self, name: &str, array: &Array) {
        let values = array.values.iter().copied().map(half_t::round_from);
        self.save_as(name, "<f2", Order::C, &array.extents, values);
    }

    /// Saves a .npy file of the type `descr`, with `values` in the order given.
    pub(crate) fn save_as<T: npyz::Serialize>(
        &self,
        name: &str,
        descr: &str,
        order: Order,
        extents: &[usize],
        values: impl IntoIterator<Item = T>,
    ) {
        let mut writer = WriteOptions::new()
            .dtype(npyz::DType::Plain(descr.parse().unwrap()))
            .order(order)
            .shape(&extents.iter().map(|&extent| extent as u64).collect_vec())
            .writer(fs::File::create(self.path(name)).unwrap())
            .begin_nd()
            .unwrap();
        writer.extend(values).unwrap();
        writer.finish().unwrap();
    }

    /// Saves a .safetensors file of bf16.
    pub(crate) fn save_tensors(&self, name: &str, tensors: &[(&str, &Array)]) {
        let encode = |value: &f32| bf16::round_from(*value).to_le_bytes();
        let data = tensors.iter().map(|(_, array)| array.values.iter().flat_map(encode).collect());
        let data: Vec<Vec<u8>> = data.collect();
        let views = tensors.iter().zip(&data).map(|((name, array), data)| {
            (name, TensorView::new(Dtype::BF16, array.extents.clone(), data).unwrap())
        });
        self.write(name, safetensors::serialize(views, None).unwrap());
    }

    /// Saves a .safetensors file of one matrix, whose entries are these bytes.
    pub(crate) fn save_bytes(&self, name: &str, dtype: Dtype, extents: [usize; 2], bytes: &[u8]) {
        self.save_checkpoint(name, &[("x", dtype, &extents, bytes)]);
    }

    pub(crate) fn save_checkpoint(&self, name: &str, tensors: &[Stored]) {
        let views = tensors.iter().map(|&(name, dtype, shape, bytes)| {
            (name, TensorView::new(dtype, shape.into(), bytes).unwrap())
        });
        self.write(name, safetensors::serialize(views, None).unwrap());
    }

    /// Saves a .npy file of the type `descr`, with `value` throughout.
    pub(crate) fn fill<T: npyz::Serialize + Clone>(
        &self,
        name: &str,
        descr: &str,
        extents: &[usize],
        value: T,
    ) {
        self.save_as(name, descr, Order::C, extents, vec![value; extents.iter().product()]);
    }

    /// Saves these files of the sandbox as an archive.
    pub(crate) fn zip(&self, name: &str, members: &[&str], method: CompressionMethod) {
        let mut archive = ZipWriter::new(fs::File::create(self.path(name)).unwrap());
        // NumPy always writes the 64-bit form.
        let options = SimpleFileOptions::default().compression_method(method).large_file(true);
        for member in members {
            archive.start_file(member, options).unwrap();
            archive.write_all(&fs::read(self.path(member)).unwrap()).unwrap();
        }
        archive.finish().unwrap();
    }

    /// The values of a .npy result that holds exactly this type.
    pub(crate) fn load_as<T: npyz::Deserialize>(&self, name: &str) -> Vec<T> {
        NpyFile::new(fs::File::open(self.path(name)).unwrap()).unwrap().into_vec().unwrap()
    }

    /// The type and the contents of a result.
    pub(crate) fn load(&self, name: &str) -> (&'static str, Array) {
        let file = fs::read(self.path(name)).unwrap();
        let mut data = &file[..];
        let (dtype, extents) = if name.ends_with(".npy") {
            let header = NpyFile::new(&mut data).unwrap();
            assert_eq!(header.order(), Order::C);
            (header.dtype().descr(), header.shape().iter().map(|&n| n as usize).collect_vec())
        } else {
            let tensor = SafeTensors::deserialize(&file).unwrap().tensor("D").unwrap();
            data = tensor.data();
            (tensor.dtype().to_string(), tensor.shape().to_vec())
        };
        let (element, values) = match &*dtype {
            "'<f2'" | "F16" => decode::<half_t>(data),
            "'<f4'" | "F32" => decode::<f32>(data),
            "'<f8'" | "F64" => decode::<f64>(data),
            "'<i8'" | "I64" => decode::<i64>(data),
            "'<i4'" | "I32" => decode::<i32>(data),
            "'|i1'" | "I8" => decode::<i8>(data),
            "'|u1'" | "U8" => decode::<u8>(data),
            "BF16" => decode::<bf16>(data),
            other => panic!("{name} holds {other}"),
        };
        (element, Array::new(&extents, &values))
    }
}

fn decode<T: Number>(data: &[u8]) -> (&'static str, Vec<f32>) {
    let values = data.chunks(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>);
    (T::TYPE.name(), values.map(T::convert).collect())
}
