//! Bindings: convert, release the GIL and map errors. `python/pqtr/_core.pyi` gives the types.

mod arrays;
mod partial;
mod quantile;
mod runner;

#[pyo3::pymodule]
mod _core {
    #[pymodule_export]
    use crate::partial::{fit, fit_cv, predict, uncross};
    #[pymodule_export]
    use crate::quantile::quantile_regression;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
