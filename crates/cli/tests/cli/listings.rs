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
fn the_listing_says_what_each_kernel_multiplies() {
    let listing = Sandbox::new().succeed("kernels").stdout;
    for operands in ["bf16", "2:4 bf16", "s8,u8,s4,u4", "e4m3,e5m2 fast", "b1 and"] {
        assert!(listing.contains(&format!("  {operands}  ")), "{operands}: {listing}");
    }
}

#[test]
fn both_backends_are_accounted_for() {
    let listing = Sandbox::new().succeed("device").stdout;
    assert!(listing.starts_with("cuda") && listing.contains("\nemulator: "), "{listing}");
}
