//! Accelerators: which debugger a rank gets, and what its node needs first.

pub(crate) mod choice;
mod cuda;
pub mod eu;
mod tenants;
pub(crate) mod tool;
pub mod tpc;
mod trust;
