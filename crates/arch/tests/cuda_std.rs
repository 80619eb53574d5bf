//! `thread` and `warp` against the signatures of `cuda_std`. A difference does not compile.

use std::any::type_name_of_val;

/// Holds each function of both crates to one type, and to one path within its crate.
macro_rules! same {
    ($module:ident: $type:ty; $($name:ident)+) => {$(
        let _: [$type; 2] = [cuda_std::$module::$name, falchion_arch::$module::$name];
        assert_same_path(&cuda_std::$module::$name, &falchion_arch::$module::$name);
    )+};
}

/// As `same!` for functions that give a vector, which each crate has its own type for.
macro_rules! same_fields {
    ($vector:ident $fields:tt => $($name:ident)+) => {$(
        let _: fn() -> cuda_std::vek::$vector<u32> = cuda_std::thread::$name;
        let _: fn() -> falchion_arch::thread::$vector = falchion_arch::thread::$name;
        assert_same_path(&cuda_std::thread::$name, &falchion_arch::thread::$name);
        same_fields!(@convert $vector $fields);
    )+};
    (@convert $vector:ident { $($field:ident),+ }) => {
        let _ = |falchion_arch::thread::$vector { $($field),+ }| {
            cuda_std::vek::$vector::<u32> { $($field),+ }
        };
    };
}

fn assert_same_path<T, U>(theirs: &T, ours: &U) {
    assert_eq!(
        type_name_of_val(theirs).strip_prefix("cuda_std::"),
        type_name_of_val(ours).strip_prefix("falchion_arch::")
    );
}

#[test]
fn thread_has_the_same_signatures() {
    same!(thread: fn() -> u32; thread_idx_x thread_idx_y thread_idx_z);
    same!(thread: fn() -> u32; block_idx_x block_idx_y block_idx_z);
    same!(thread: fn() -> u32; block_dim_x block_dim_y block_dim_z);
    same!(thread: fn() -> u32; grid_dim_x grid_dim_y grid_dim_z);
    same!(thread: fn() -> u32; index index_1d warp_size);
    same!(thread: fn() -> bool; first);
    same!(thread: fn(); sync_threads grid_fence device_fence system_fence);
    same!(thread: fn(u32) -> u32; sync_threads_count sync_threads_and sync_threads_or);
    same!(thread: fn(u32); nanosleep);
    same_fields!(Vec2 { x, y } => index_2d);
    same_fields!(Vec3 { x, y, z } => thread_idx block_idx block_dim grid_dim index_3d);
}

#[test]
fn warp_has_the_same_signatures() {
    same!(warp: fn() -> u32; lane_id);
    same!(warp: unsafe fn(u32); sync_warp);
}
