//! `falchion kernels` and `falchion device`.

use crate::sandbox::Sandbox;
use itertools::assert_equal;

#[test]
fn every_kernel_has_a_line_that_starts_with_its_name() {
    let listing = Sandbox::new().succeed("kernels").stdout;
    let names = listing.lines().skip(1).map(|line| line.split(' ').next().unwrap());
    assert_equal(names, falchion::kernels().map(|kernel| kernel.name()));
}

#[test]
fn both_backends_are_accounted_for() {
    let listing = Sandbox::new().succeed("device").stdout;
    assert!(listing.starts_with("cuda") && listing.contains("\nemulator: "), "{listing}");
    assert!(cfg!(feature = "cuda") || listing.contains("--features cuda"), "{listing}");
}
