//! Launches that share a plan do not share what differs between them.

use falchion_gemm_device::{Error, Gemm};
use falchion_numeric::bf16;
use falchion_runtime::Device;

#[test]
fn each_address_and_alpha_is_the_launchs_own() -> Result<(), Error> {
    const K: usize = 128;
    let device = Device::emulator();
    let pair = |rows: usize, columns: usize| -> Result<_, Error> {
        let filled = |it| device.upload(&vec![bf16::from_f32(it); rows * columns], (rows, columns));
        Ok([filled(1.0)?, filled(3.0)?])
    };
    let (a, b, bias) = (pair(8, K)?, pair(K, 8)?, pair(1, 8)?);
    let mut d = [device.zeros::<f32>((8, 8))?, device.zeros::<f32>((8, 8))?];
    // Each combination comes three times, so that the last is found in the cache.
    for (parts, code) in [1, 2].into_iter().flat_map(|parts| (0..96).map(move |it| (parts, it))) {
        let [of_a, of_b, of_bias, of_alpha, of_d] = [0, 1, 2, 3, 4].map(|bit| code >> bit & 1);
        let value = |index: usize| [1.0, 3.0][index];
        let gemm = Gemm::new(&a[of_a], &b[of_b]).bias(&bias[of_bias]).alpha(value(of_alpha));
        gemm.split_k(parts).run(&mut d[of_d])?;
        let expected = value(of_alpha) * value(of_a) * value(of_b) * K as f32 + value(of_bias);
        assert_eq!(d[of_d].download()?, [expected; 64], "{code:b} in {parts}");
    }
    Ok(())
}
