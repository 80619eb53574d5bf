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

    /// Its shape, if factors that are stored in the shape `found` serve all of a `tensor`, or a row each.
    pub(crate) fn shape_for(found: &[usize], tensor: &[usize]) -> Option<Vec<usize>> {
        let rows = &tensor[..tensor.len().saturating_sub(1)];
        if found.iter().all(|&extent| extent == 1) {
            return Some(vec![1; tensor.len()]);
        }
        let is_for_rows =
            found.strip_suffix(&[1]) == Some(rows) || (tensor.len() == 2 && found == rows);
        is_for_rows.then(|| [rows, &[1]].concat())
    }
}
