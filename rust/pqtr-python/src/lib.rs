//! Bindings: convert, release the GIL and map errors. `python/pqtr/_core.pyi` gives the types.

mod arrays;
mod callbacks;
mod cluster;
mod distribution;
mod errors;
mod fits;
mod inference;
mod methods;
mod partitions;
mod problem;
mod qest;
mod qest_results;
mod quantile;
mod runner;
mod scans;
mod targeted;
mod wald;

#[pyo3::pymodule]
mod _core {
    #[pymodule_export]
    use crate::distribution::{distribution_figures, locate_subjects};
    #[pymodule_export]
    use crate::fits::{fit, gaps, predict, project, tucker, uncross};
    #[pymodule_export]
    use crate::inference::{
        bootstrap, connected_cells, cross_validate, difference_test, gain_errors, permutation_test,
        prediction_intervals, widen,
    };
    #[pymodule_export]
    use crate::partitions::{add_totals, partition_products, partition_scores, partition_totals};
    #[pymodule_export]
    use crate::qest::{LevelWeight, fit_cox, fit_family, fit_function, rq};
    #[pymodule_export]
    use crate::qest_results::{
        FittedFamily, HazardsModel, concordance, function_distribution, function_quantiles,
        linear_predictor, risk_table, uniformity,
    };
    #[pymodule_export]
    use crate::quantile::quantile_regression;
    #[pymodule_export]
    use crate::targeted::{coef_covariance, fit_targeted, predict_targeted, spiked_covariance};
    #[pymodule_export]
    use crate::wald::{joint_wald, wald_intervals, wald_p_values};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
