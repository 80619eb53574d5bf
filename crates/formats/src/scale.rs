//! Factors for a whole tensor, or for each of its lines.

/// What a tensor's entries are multiplied by.
#[derive(Clone, Debug, PartialEq)]
pub struct Scale {
    pub(crate) name: Option<String>,
    pub(crate) shape: Vec<usize>,
    pub(crate) values: Vec<f64>,
}

impl Scale {
    /// The name of its own tensor, if it comes from a checkpoint.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// An extent for each axis of the tensor: the same, or 1 where one factor serves all.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The factors, in row-major order.
    pub fn values(&self) -> &[f64] {
        &self.values
    }
}
