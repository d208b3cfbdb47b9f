//! Ridge regression on several views of the arrays. Once a view is decomposed, every target, penalty and
//! left-out subject is nearly free.

mod patches;
mod ridge;
mod spectrum;
mod view;

pub(super) use ridge::{Ridge, memory, ridges};
pub(super) use view::View;
