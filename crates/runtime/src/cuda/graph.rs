//! Captures and graphs.

use super::{
    api::{Api, code},
    context::{Context, Owned, RELAXED},
};
use crate::{
    driver::{CaptureId, Executable, Guard, Handle, RawStream},
    error::{DeviceError, Result},
};
use std::ffi::c_void;

pub(super) struct CudaGraph(Owned);

/// The capture that `stream` is a part of, and the graph that it is building.
pub(super) fn capture_of(api: &Api, stream: RawStream) -> Result<Option<(CaptureId, Handle)>> {
    const NONE: u32 = 0;
    const ACTIVE: u32 = 1;
    let (mut status, mut id, mut graph) = Default::default();
    let forbidden =
        match api.cuStreamGetCaptureInfo_v2(stream, &mut status, &mut id, &mut graph, None, None) {
            Ok(()) if status == NONE => return Ok(None),
            Ok(()) if status == ACTIVE => return Ok(Some((CaptureId(id), graph))),
            Ok(()) => "any work on its stream, since an earlier call has made it fail",
            Err(failure) if failure.code == code::CAPTURE_IMPLICIT => {
                "using the null stream, since the captured one is a blocking stream"
            }
            Err(failure) => return Err(failure.into()),
        };
    Err(DeviceError::Capturing { forbidden })
}

/// Has the graph that `stream` is being captured into own `guard`, as a user object.
pub(super) fn keep_in_graph(api: &Api, stream: RawStream, guard: Guard) -> Result<()> {
    const NO_DESTRUCTOR_SYNC: u32 = 1;
    const MOVE: u32 = 1;
    unsafe extern "C" fn destroy(guard: *mut c_void) {
        // SAFETY: it is the box below, and the driver calls this once.
        drop(unsafe { Box::<Guard>::from_raw(guard.cast()) });
    }
    let (_, graph) = capture_of(api, stream)?.ok_or(DeviceError::Foreign { what: "capture" })?;
    let (guard, mut object) = (Box::into_raw(Box::new(guard)).cast(), Handle::default());
    // SAFETY: `destroy` takes this pointer, the graph is live until the capture ends, and the
    // object's one reference moves to it.
    unsafe {
        api.cuUserObjectCreate(&mut object, guard, destroy, 1, NO_DESTRUCTOR_SYNC)?;
        Ok(api.cuGraphRetainUserObject(graph, object, 1, MOVE)?)
    }
}

/// In this mode a capture forbids no thread anything that does not touch its stream.
pub(super) fn begin_capture(api: &Api, stream: RawStream) -> Result<()> {
    Ok(api.cuStreamBeginCapture_v2(stream, RELAXED)?)
}

pub(super) fn end_capture(context: Context, stream: RawStream) -> Result<CudaGraph> {
    // SAFETY: the first call makes a graph, and the second an executable one from that. Destroying
    // the latter while it runs lets it finish.
    unsafe {
        let end = |api: &Api, graph: &mut Handle| api.cuStreamEndCapture(stream, graph);
        let graph = Owned::new(context, Api::cuGraphDestroy, end)?;
        let build =
            |api: &Api, it: &mut Handle| api.cuGraphInstantiateWithFlags(it, graph.handle, 0);
        Owned::new(context, Api::cuGraphExecDestroy, build).map(CudaGraph)
    }
}

impl Executable for CudaGraph {
    unsafe fn launch(&mut self, stream: RawStream) -> Result<()> {
        // SAFETY: the graph is live and no other thread has it. Its recording keeps its memory live.
        self.0.context.with(|api| Ok(unsafe { api.cuGraphLaunch(self.0.handle, stream) }?))
    }
}
