//! Each check, firing on a kernel that has the fault.

use falchion_build::{Defect, Error};

use crate::project::{Project, defect};

#[test]
#[ignore = "needs rust-src"]
fn an_array_with_a_run_time_index_is_refused_at_its_line() {
    let kernel = r#"kernel!(indexed, "target=80 specific=0", |p| {
        let values: [u32; 16] = core::array::from_fn(|i| p.data.add(i).read_volatile());
        *p.data = values[p.index];
    });"#;
    let project = Project::new("local_memory", kernel);
    let message = project.build().unwrap_err().to_string();
    assert!(message.starts_with("src/kernels.rs:6: kernel indexed indexes an array"), "{message}");
    assert!(!project.module_file("indexed").exists());
}

#[test]
#[ignore = "needs rust-src"]
fn an_address_that_is_taken_is_not_blamed_on_an_index() {
    let kernel = r#"kernel!(boxed, "target=80 specific=0", |p| {
        let value = *p.data;
        *p.data = core::hint::black_box(value);
    });"#;
    assert_eq!(defect(Project::new("address", kernel).build()), Defect::AddressTaken);
}

#[test]
#[ignore = "needs rust-src"]
fn a_call_is_refused_by_the_name_of_its_callee() {
    let kernel = r#"
        #[inline(never)]
        fn square(x: u32) -> u32 { x * x }
        kernel!(caller, "target=80 specific=0", |p| *p.data = square(*p.data));"#;
    let found = defect(Project::new("call", kernel).build());
    assert!(
        matches!(&found, Defect::Call { callee } if callee.ends_with("kernels::square")),
        "{found}"
    );
}

#[test]
#[ignore = "needs rust-src"]
fn a_call_through_a_pointer_is_refused() {
    let kernel = r#"kernel!(caller, "target=80 specific=0", |p| (*p.data.cast::<fn()>())());"#;
    assert!(matches!(defect(Project::new("pointer", kernel).build()), Defect::Call { .. }));
}

#[test]
#[ignore = "needs rust-src"]
fn a_panic_is_a_trap_and_no_call() {
    let kernel = r#"kernel!(divide, "target=80 specific=0", |p| *p.data = 1000 / *p.data);"#;
    let project = Project::new("panic", kernel);
    project.build().unwrap();
    assert!(project.module("divide").contains("trap;"));
}

#[test]
#[ignore = "needs rust-src"]
fn an_instruction_that_the_target_lacks_is_refused() {
    let kernel = r#"kernel!(old, "target=80 specific=0", |_p| asm!("wgmma.fence.sync.aligned;"));"#;
    let message = Project::new("too_new", kernel).build().unwrap_err().to_string();
    let expected =
        "src/kernels.rs:4: kernel old is built for sm_80 but uses wgmma, which needs sm_90a";
    assert!(message.starts_with(expected), "{message}");
}

#[test]
#[ignore = "needs rust-src and ptxas"]
fn a_kernel_for_ada_keeps_its_target_with_ptxas() {
    let kernel = r#"kernel!(ada, "target=89 specific=0", |p| {
        let pair: u16;
        asm!("cvt.rn.satfinite.e4m3x2.f32 {0}, {1}, {1};", out(reg16) pair, in(reg32) *p.data);
        *p.data = pair.into();
    });"#;
    let project = Project::new("ada", kernel);
    project.build_with_ptxas().unwrap();
    assert!(project.module("ada").contains(".target sm_89\n"));
}

#[test]
#[ignore = "needs rust-src"]
fn a_kernel_must_declare_its_target() {
    let bare = r#"#[unsafe(no_mangle)] pub extern "ptx-kernel" fn bare() {}"#;
    let project = Project::new("undeclared", bare);
    assert!(matches!(project.build(), Err(Error::Declaration { name, .. }) if name == "bare"));

    project.write_kernels(r#"kernel!(vague, "target=hopper specific=0", |_p| ());"#);
    assert!(project.build().unwrap_err().to_string().contains("no integer `target`"));
}

#[test]
#[ignore = "needs rust-src and ptxas"]
fn spills_are_found_with_ptxas_and_can_be_allowed() {
    // Two blocks of 1024 threads leave 32 registers to each thread.
    let kernel = r#"kernel!(greedy, "target=80 specific=0", "threads=1024 blocks=2 cluster=1", |p| {
        let values: [u32; 48] = core::array::from_fn(|i| p.data.add(i).read_volatile());
        for i in 0..48 {
            p.data.add(i).write_volatile(values[47 - i]);
        }
    });"#;
    let project = Project::new("spill", kernel);
    let found = defect(project.build_with_ptxas());
    assert!(matches!(found, Defect::Spill { .. }), "{found}");

    let allowed = project.builder_with_ptxas().allow_spills().write_to(project.dir.join("ptx"));
    assert_eq!(allowed.unwrap()[0].registers, Some(32));
}

#[test]
#[ignore = "needs rust-src and ptxas"]
fn serialised_wgmma_is_found_with_ptxas() {
    // `wait_group 1` leaves the instruction in flight, and its accumulators are read regardless.
    let kernel = r#"kernel!(hasty, "target=90 specific=1", |p| {
        let mut d: [f32; 4] = *p.data.cast();
        asm!(
            "wgmma.fence.sync.aligned;",
            "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16",
            "{{{}, {}, {}, {}}}, {x}, {x}, 1, 1, 1, 0, 0;",
            "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;",
            inout(reg32) d[0], inout(reg32) d[1], inout(reg32) d[2], inout(reg32) d[3],
            x = in(reg64) p.index,
        );
        p.data.write_volatile(d[0].to_bits());
        asm!("wgmma.wait_group.sync.aligned 0;");
        *p.data.cast() = d;
    });"#;
    let found = defect(Project::new("serialised", kernel).build_with_ptxas());
    assert!(
        matches!(&found, Defect::Degraded { notice } if notice.contains("serialized")),
        "{found}"
    );
}
