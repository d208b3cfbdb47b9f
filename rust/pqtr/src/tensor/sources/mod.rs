//! Sources of subjects, and what a pass may ask of one.

pub(super) mod adapters;
pub(super) mod missing;
pub(super) mod request;
pub(super) mod subjects;
pub(super) mod window;
pub(super) mod working;
