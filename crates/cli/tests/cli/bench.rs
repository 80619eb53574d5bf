//! What `falchion bench` checks before it opens the GPU.

use crate::sandbox::Sandbox;

#[test]
fn bad_requests_are_refused_first() {
    let sandbox = Sandbox::new();
    sandbox.write("shapes.csv", "class,m,n,k,batch\nmine,1,2,3,4\nmine,1,two,3,4\n");
    sandbox.refuse("bench --shapes shapes.csv", "shapes.csv: line 3: n is \"two\"");
    sandbox.write("long.csv", "1,2,3\n".repeat(200_000));
    sandbox.refuse("bench --shapes long.csv", "larger than the limit of 1048576 bytes");
    sandbox.write("bell.csv", "class,m,n,k\na\u{7}b,1,2,3\n");
    sandbox.refuse("bench --shapes bell.csv", "bell.csv: line 2");
    sandbox.refuse("bench --shapes missing.csv", "missing.csv");
    sandbox.refuse("bench --class large,huge", "`huge`; the classes are large, mid");
    sandbox.refuse("bench --type f16,f32 --op-class wmma", "no wmma kernel takes f32");
    sandbox.refuse("bench --kernel fastest", "`falchion kernels`");
    sandbox.refuse("bench --type s8,f16 --bit-op and", "for b1 operands, not s8 or f16");
    sandbox.refuse("bench --fast-accumulation", "for e4m3 and e5m2 operands, not bf16");
    sandbox.refuse("bench --type bf16,b1 --sparse", "no kernel takes 2:4 b1 xor operands");
    sandbox.refuse("bench --type s4 --layout rc,rr", "s4 is packed along k");
    sandbox.refuse("bench --sparse --layout cc", "so it is row-major");
    let kernels = "--kernel wmma_f16_256x128,mma_bf16_256x128x64";
    sandbox.refuse(&format!("bench --type f16 {kernels}"), "takes bf16 operands, not f16");
    sandbox.refuse(&format!("bench --type f16,bf16,s8 {kernels}"), "takes f16 operands, not s8");
    sandbox.refuse("bench --chart nowhere/out.svg", "cannot write nowhere/out.svg");
    sandbox.refuse("bench --json nowhere/out.json", "cannot write nowhere/out.json");
}

/// What `--list` prints for this shapes file, and its notes.
fn listed(file: impl AsRef<[u8]>) -> (Vec<String>, String) {
    let sandbox = Sandbox::new();
    sandbox.write("shapes.csv", file);
    let run = sandbox.succeed("bench --shapes shapes.csv --list");
    (run.stdout.lines().map(|line| line.replace(", bf16, rc", "")).collect(), run.stderr)
}

#[test]
fn a_row_of_totals_is_no_shape() {
    for row in
        ["Total,5,7,9", "TOTAL:,5,7,9", "Grand Total,5,7,9", ",Total,,9", "Average,2.5,3.5,4.5"]
    {
        let (cases, notes) = listed(format!("class,m,n,k\nsummer,1,2,3\ntotaliser,4,5,6\n{row}\n"));
        assert_eq!(cases, ["summer: 1x2x3", "totaliser: 4x5x6"], "{row}");
        assert!(notes.contains("skipping line 4"), "{notes}");
    }
}

#[test]
fn a_numbered_layer_is_no_comment() {
    let (cases, notes) = listed("class,m,n,k\n#1 layer,1,2,3\n# a note\n#2 is next\n#old,4,5,6\n");
    assert_eq!(cases, ["#1 layer: 1x2x3"]);
    assert_eq!(notes, "note: skipping line 5 of the shapes file: it is commented out\n");
    assert_eq!(listed("m,n,k\n#1,2,3\n4,5,6\n").0, ["custom: 4x5x6"]);
}

#[test]
fn a_byte_order_mark_gives_the_encoding() {
    let text = "\u{FEFF}class,m,n,k\r\nzäh,1,2,3\r\n";
    let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    for file in [Vec::from(text), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        assert_eq!(listed(file).0, ["zäh: 1x2x3"]);
    }
}

#[test]
fn the_emulator_is_never_timed() {
    let sandbox = Sandbox::new();
    sandbox.hide_driver();
    for flags in [
        "--class large,mid --type f16,bf16 --layout rc,cr --json out.json",
        "--type f32 --op-class simt --activation gelu-tanh --residual",
        "--type tf32,f64 --op-class mma --burst",
        "--type s8,u8,s4,u4,b1 --bit-op xor,and --no-peer",
        "--type bf16,s8,e4m3 --sparse --fast-accumulation --layout rc,rr",
    ] {
        sandbox.refuse(&format!("bench {flags}"), "bench needs a GPU");
    }
}

#[test]
fn a_models_layer_gives_its_forward_and_backward_products() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "m.csv",
        "Model;Layer;N;K;Bias;Activation;Residual\r\nvit;up;3072;768;TRUE;GELU_tanh;1\r\n",
    );
    let listing = sandbox.succeed("bench --models m.csv --seed 7 --list").stdout;
    let lines = Vec::from_iter(listing.lines());
    assert_eq!((lines[0], lines.len()), ("seed 7", 9));
    assert!(lines[3].starts_with("prefill: "), "{listing}");
    assert!(
        lines[3].ends_with("x3072x768 vit up + bias + residual, bf16 + gelu-tanh, rc"),
        "{listing}"
    );
    let gradients = [
        "training: 4096x768x3072 vit up dx, bf16, rr",
        "training: 3072x768x4096 vit up dW, bf16, cr",
    ];
    assert_eq!(lines[7..], gradients);
    assert_eq!(
        sandbox.succeed("bench --models --class decode --list").stdout.lines().count(),
        1 + 48
    );

    sandbox.refuse("bench --models m.csv --json m.csv", "--models");
    sandbox.write("m.csv", "n,k,activation\n8,8,swish");
    sandbox.refuse("bench --models m.csv", "line 2: the activation is \"swish\"");
}

#[test]
fn classes_are_selected_in_any_case_and_keep_their_order() {
    let sandbox = Sandbox::new();
    sandbox.write("s.csv", "class,m,n,k\na,1,1,1\nb,2,2,2\nc,3,3,3");
    let listing = sandbox.succeed("bench --shapes s.csv --class C,a --list").stdout;
    assert_eq!(listing, "a: 1x1x1, bf16, rc\nc: 3x3x3, bf16, rc\n");
    sandbox.refuse("bench --shapes s.csv --class d --list", "the classes are a, b, c");
}

#[test]
fn calibrate_lists_its_shapes_without_a_gpu() {
    let listing = Sandbox::new().succeed("calibrate --list --shapes 7").stdout;
    assert_eq!(listing.lines().count(), 7, "{listing}");
}
