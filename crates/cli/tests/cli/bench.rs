//! What `falchion bench` checks before it opens the GPU.

use crate::sandbox::Sandbox;

#[test]
fn bad_requests_are_refused_first() {
    let sandbox = Sandbox::new();
    sandbox.write("shapes.csv", "class,m,n,k,batch\nmine,1,2,3,4\nmine,1,two,3,4\n");
    sandbox.refuse("bench --shapes shapes.csv", "shapes.csv: line 3: n is \"two\"");
    sandbox.refuse("bench --shapes missing.csv", "missing.csv");
    sandbox.refuse("bench --class large,huge", "`huge`; the classes are large, mid");
    sandbox.refuse("bench --type f16,f32 --op-class wmma", "no wmma kernel takes f32");
    sandbox.refuse("bench --kernel fastest", "`falchion kernels`");
    sandbox.refuse("bench --json nowhere/out.json", "cannot write nowhere/out.json");
}

#[test]
#[cfg(not(feature = "cuda"))]
fn the_emulator_is_never_timed() {
    for flags in [
        "--class large,mid --type f16,bf16 --layout rc,cr --json out.json",
        "--type f32 --op-class simt",
        "--type tf32,f64 --op-class mma --burst",
    ] {
        Sandbox::new().refuse(&format!("bench {flags}"), "bench needs a GPU");
    }
}
