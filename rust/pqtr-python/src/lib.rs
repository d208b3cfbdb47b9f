//! Bindings: convert, release the GIL and map errors. `python/pqtr/_core.pyi` gives the types.

mod arrays;
mod callbacks;
mod cluster;
mod inference;
mod partial;
mod qest;
mod qest_results;
mod quantile;
mod runner;
mod scans;
mod shares;
mod targeted;

#[pyo3::pymodule]
mod _core {
    #[pymodule_export]
    use crate::inference::{
        bootstrap, cross_validate, difference_test, effect_interval, permutation_test,
        prediction_intervals, widen,
    };
    #[pymodule_export]
    use crate::partial::{fit, fit_cv, fit_refined, predict, project, uncross};
    #[pymodule_export]
    use crate::qest::{LevelWeight, fit_cox, fit_family, fit_function};
    #[pymodule_export]
    use crate::qest_results::{
        HazardsModel, concordance, family_distribution, family_means, family_quantiles,
        function_distribution, function_quantiles, linear_predictor, risk_table, uniformity,
    };
    #[pymodule_export]
    use crate::quantile::quantile_regression;
    #[pymodule_export]
    use crate::shares::{share_products, share_scores, share_totals};
    #[pymodule_export]
    use crate::targeted::{coef_covariance, fit_targeted, predict_targeted, spiked_covariance};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
