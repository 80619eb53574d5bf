//! NVIDIA's library for the same job: cuSPARSELt if A is sparse, and otherwise cuBLASLt, beside any routine of cuBLAS for the case.

use super::{
    cublas::{Cublas, Routine},
    cublaslt::CublasLt,
    cusparselt::CusparseLt,
    matmul::{Both, Matmul},
};
use crate::{
    bench::{case::Case, report::ByPeer},
    operation::Operation,
    workload::Addresses,
};
use anyhow::{Context, Result, ensure};
use falchion::{Device, ElementType, Stream};

/// A loaded library.
pub(super) enum Peer {
    /// With cuBLAS if any case has a routine there.
    Dense(CublasLt, Option<Cublas>),
    Sparse(CusparseLt),
}

impl Peer {
    /// Loads the library for `cases`, which are all sparse or all dense, if it has any of their types.
    pub(super) fn load(device: &Device, cases: &[Case]) -> Result<Self> {
        let first = cases.first().context("there are no cases")?;
        let offered = cases.iter().find(|case| check_type(case).is_ok());
        check_type(offered.unwrap_or(first))?;
        let peer = if first.operation.sparse {
            CusparseLt::load().map(Self::Sparse)
        } else {
            let has_routine = cases.iter().any(|it| Routine::of(it).is_some());
            let routines = || has_routine.then(|| Cublas::load(device)).transpose();
            CublasLt::load(device).and_then(|it| Ok(Self::Dense(it, routines()?)))
        };
        peer.with_context(|| format!("cannot load {}", name(first)))
    }

    pub(super) fn version(&self) -> String {
        match self {
            Self::Dense(library, _) => library.version(),
            Self::Sparse(library) => library.version(),
        }
    }

    /// Files `value` under this library's name.
    pub(super) fn label<T>(&self, value: T) -> ByPeer<T> {
        match self {
            Self::Dense(..) => ByPeer::Cublaslt(value),
            Self::Sparse(_) => ByPeer::Cusparselt(value),
        }
    }

    /// Describes the case in its precision and with all that it fuses, and finds how the library would best compute it.
    ///
    /// # Safety
    ///
    /// Each of `sets` must hold matrices of the case's types and layouts, which outlive the result
    /// and its launches, and are used only in the order of `stream`.
    pub(super) unsafe fn prepare<'a>(
        &'a self,
        case: &Case,
        sets: Vec<Addresses>,
        stream: &'a Stream<'a>,
    ) -> Result<Box<dyn Matmul + 'a>> {
        check_type(case)?;
        let failed = || format!("{} cannot do it", name(case));
        // SAFETY: the sets hold the case's matrices, outlive the result, and are used only on `stream`.
        Ok(unsafe {
            match self {
                Self::Dense(library, routines) => {
                    let general =
                        || library.prepare(case, sets.clone(), stream).with_context(failed);
                    match routines.as_ref().zip(Routine::of(case)) {
                        None => Box::new(general()?),
                        Some((routines, routine)) => {
                            let own = routines.prepare((case, routine), sets.clone(), stream);
                            let own = Box::new(own.context("cuBLAS cannot do it")?);
                            match routine {
                                Routine::RankK(_) => own,
                                _ => Box::new(Both([Box::new(general()?), own])),
                            }
                        }
                    }
                }
                Self::Sparse(it) => Box::new(it.prepare(case, sets, stream).with_context(failed)?),
            }
        })
    }
}

fn name(case: &Case) -> &'static str {
    if case.operation.sparse { "cuSPARSELt" } else { "cuBLASLt" }
}

fn check_type(case: &Case) -> Result<()> {
    use ElementType::{B1, S4, U4, U8};
    let element = case.operation.a;
    ensure!(!matches!(element, U8 | S4 | U4 | B1), "{} has no {element}", name(case));
    let Operation { sparse, is_quantised, activation, .. } = case.operation;
    let has_routine = case.operation.triangle.is_none() || Routine::of(case).is_some();
    ensure!(has_routine, "cuBLAS writes a triangle only of one matrix of 32 bits or more");
    ensure!(!is_quantised, "cuBLASLt has no quantised weights");
    ensure!(!sparse || activation.is_none(), "cuSPARSELt is timed only with no activation");
    Ok(())
}
