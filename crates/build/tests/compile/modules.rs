//! What the modules hold, and when they change.

use std::fs;

use crate::project::Project;

const LOOKUP: &str = r#"
static PRIMES: [u32; 5] = [2, 3, 5, 7, 11];
kernel!(lookup, "target=80 specific=0", |p| *p.data = PRIMES[p.index]);
"#;

const CLUSTERED: &str = r#"
kernel!(clustered, "target=90 specific=1", "threads=384 blocks=1 cluster=2", |p| {
    let address: u32;
    asm!("mov.u32 {}, falchion_shared; // A stray }} and /* in a comment.", out(reg32) address);
    asm!("/* {} is unused; call */ barrier.cluster.arrive; barrier.cluster.wait;", in(reg32) address);
    *p.data = address;
});
"#;

#[test]
#[ignore = "needs rust-src"]
fn each_kernel_gets_its_own_target_bounds_and_data() {
    let project = Project::new("split", &[LOOKUP, CLUSTERED].concat());
    let names: Vec<_> = project.build().unwrap().into_iter().map(|kernel| kernel.name).collect();
    assert_eq!(names, ["clustered", "lookup"]);

    let (clustered, lookup) = (project.module("clustered"), project.module("lookup"));
    assert!(clustered.starts_with(".version 8.5\n.target sm_90a\n"), "{clustered}");
    assert!(clustered.contains(".param .align 64 .b8 clustered_param_0[16]\n)\n"), "{clustered}");
    assert!(clustered.contains(".maxntid 384\n.minnctapersm 1\n.reqnctapercluster 2\n{"));
    assert!(clustered.contains("barrier.cluster.wait;") && !clustered.contains("$data"));
    assert!(lookup.contains(".target sm_80\n") && lookup.contains("$data_0[20] = {2, 0, 0, 0, 3"));
    assert!(!lookup.contains("cluster"), "{lookup}");
    for module in [clustered, lookup] {
        assert!(module.contains(".extern .shared .align 1024 .b8 falchion_shared[];"));
        assert!(!module.contains('/'), "{module}");
    }
}

#[test]
#[ignore = "needs rust-src and ptxas"]
fn modules_assemble_with_ptxas_once() {
    let project = Project::new("assemble", &[LOOKUP, CLUSTERED].concat());
    let assemble = || {
        let kernels = project.build_with_ptxas().unwrap();
        assert!(kernels.iter().all(|kernel| kernel.registers.is_some()));
        fs::metadata(kernels[0].ptx_file.with_extension("cubin")).unwrap().modified().unwrap()
    };
    assert_eq!(assemble(), assemble());
}

#[test]
#[ignore = "needs rust-src"]
fn a_module_depends_neither_on_its_neighbours_nor_on_its_folder() {
    let alone = Project::new("alone", LOOKUP);
    let neighbour = LOOKUP.replace("PRIMES", "OTHERS").replace("11", "13").replace("lookup", "a");
    let crowded = Project::new("crowded", &[&neighbour, CLUSTERED, LOOKUP].concat());
    alone.build().unwrap();
    crowded.build().unwrap();
    assert!(alone.module("lookup").contains("$L__BB"), "the kernel should have labels to rename");
    assert_eq!(alone.module("lookup"), crowded.module("lookup"));
}

#[test]
#[ignore = "needs rust-src"]
fn a_rebuild_removes_stale_modules_and_touches_no_other_file() {
    let project = Project::new("rebuild", &[LOOKUP, CLUSTERED].concat());
    project.write("ptx/notes.txt", "");
    let modified = || fs::metadata(project.module_file("lookup")).unwrap().modified().unwrap();
    project.build().unwrap();
    let before = modified();

    project.write_kernels(LOOKUP);
    project.build().unwrap();
    assert_eq!(modified(), before);
    assert!(!project.module_file("clustered").exists());
    assert!(project.dir.join("ptx/notes.txt").exists());
}
