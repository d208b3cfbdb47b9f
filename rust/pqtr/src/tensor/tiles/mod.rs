//! Tiles: the pieces of subjects that a pass holds in cache, converted and centred.

mod copy;
mod inner_product;
pub(super) mod reader;
pub(super) mod tiling;
