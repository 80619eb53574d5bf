//! A crate outside the workspace, and a repository for it to depend on.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

pub(crate) fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

pub(crate) fn scratch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

/// In quotes. The repository is made from the working tree, so that what is tested need not be
/// committed.
pub(crate) fn git_url() -> &'static str {
    static URL: LazyLock<String> = LazyLock::new(|| {
        let repository = scratch("falchion.git");
        let git = |arguments: &str| {
            let mut git = Command::new("git");
            git.args("-c user.name=test -c user.email=test -c commit.gpgsign=false".split(' '));
            git.args(arguments.split(' ')).env("GIT_DIR", &repository).env("GIT_WORK_TREE", root());
            let output = git.current_dir(root()).output().unwrap();
            assert!(output.status.success(), "git {arguments}: {output:?}");
        };
        git("init");
        git("add --all Cargo.toml Cargo.lock LICENSE-* crates kernels tests xtask");
        git("commit --allow-empty --message=Snapshot");
        format!("\"file://{}\"", repository.display())
    });
    &URL
}

pub(crate) struct Project(PathBuf);

impl Project {
    pub(crate) fn new<'a>(name: &str, files: impl IntoIterator<Item = (&'a str, String)>) -> Self {
        let project = Self(scratch(name));
        fs::create_dir_all(project.path("src")).unwrap();
        files.into_iter().for_each(|(file, text)| fs::write(project.path(file), text).unwrap());
        // For the same versions of other people's crates.
        fs::copy(root().join("Cargo.lock"), project.path("Cargo.lock")).unwrap();
        project
    }

    pub(crate) fn path(&self, file: &str) -> PathBuf {
        self.0.join(file)
    }

    /// A cargo command in its folder. All projects share what they compile.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(arguments.split(' ')).current_dir(&self.0);
        cargo.env("CARGO_TARGET_DIR", scratch("target")).env("CARGO_PROFILE_DEV_DEBUG", "false");
        cargo
    }

    pub(crate) fn cargo(&self, arguments: &str) -> (bool, String) {
        outcome(&mut self.command(arguments))
    }
}

/// Whether it succeeded, and all that it printed.
pub(crate) fn outcome(command: &mut Command) -> (bool, String) {
    let output = command.output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    (output.status.success(), printed)
}
