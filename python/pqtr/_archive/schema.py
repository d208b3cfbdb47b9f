"""Format version 2: the entries of each kind of result.

A later release may add a kind, or an entry that is `Maybe`. Any other change needs a new version.
"""

from enum import Enum
from typing import Any, NamedTuple

VERSION = 2


class Leaf(Enum):
    ARRAY = "a NumPy array"
    VALUE = "a user's value of any type, as values.py writes it"
    RESULT = "another result, with its kind"


class Maybe(NamedTuple):
    """An entry that may be None, or absent."""

    entry: Any


class Saved(NamedTuple):
    """A result as plain values."""

    kind: str
    entries: dict[str, Any]


# An entry is one of these, a bool, int, float or str, a [list] of entries, or a {record} of them.
ARRAY, VALUE, RESULT = Leaf

_COLUMNS = [{"name": VALUE, "levels": Maybe([VALUE])}]
_SPACE = {"affine": ARRAY, "code": int, "unit": str, "codes": Maybe([int]), "qform": Maybe(ARRAY)}
_CELLS = {
    "names": Maybe([VALUE]),
    "keys": Maybe([Maybe([VALUE])]),
    "labels": Maybe([Maybe([VALUE])]),
    "space": Maybe(_SPACE),
    **dict.fromkeys(["mask", "fill"], Maybe(ARRAY)),
    "origin": Maybe({"kind": str, "headers": [str], "nesting": int, "space": Maybe(_SPACE)}),
    "parts": Maybe(
        [{"name": str, "cells": ARRAY, **dict.fromkeys(["coordinates", "faces"], Maybe(ARRAY))}]
    ),
    "left_out": Maybe([int]),
}
_FIT = {
    **dict.fromkeys(["tau", "alpha", "loss"], float),
    **dict.fromkeys(["coef", "core", "gamma", "x_mean", "z_mean"], ARRAY),
    **dict.fromkeys(["scores", "fitted", "residuals"], ARRAY),
    "W": [ARRAY],
    "converged": bool,
    "dropped": [str],
    "covariates": {"columns": _COLUMNS, "named": bool},
    "cells": _CELLS,
}
_TUNED_FIT = {**_FIT, "cv_loss": ARRAY, "folds": ARRAY}
_TRIALS = [
    {
        "prior": str,
        "target": Maybe(str),
        **dict.fromkeys(["tau", "penalty", "cv_loss", "weight"], float),
    }
]
_SCALE = {"values": [float], "heights": [float], "closed": [bool]}
_PERFORMANCE = {
    "subjects": int,
    **dict.fromkeys(["loss", "baseline_loss", "gain", "below"], float),
    **dict.fromkeys(["absolute_error", "correlation", "concordance"], Maybe(float)),
}
_ROWS = {
    **dict.fromkeys(["formula", "response", "right"], str),
    "response_columns": [str],
    "columns": _COLUMNS,
    "others": Maybe([str]),
    "variables": Maybe([{"name": str, "value": VALUE}]),
    "design_names": [str],
    "table": VALUE,
    "positions": ARRAY,
    "design": ARRAY,
    "observed": {
        "y": ARRAY,
        **dict.fromkeys(["event", "entry", "weights", "offset", "cluster"], Maybe(ARRAY)),
    },
    "left_out": [{"reason": str, "count": int}],
}
_FORMULA_FIT = {
    **dict.fromkeys(["theta", "theta_cov"], ARRAY),
    "theta_names": [str],
    "loss": float,
    "dropped": [str],
    "converged": bool,
    "rows": _ROWS,
    "uncertainty": Maybe(
        {
            "cov_type": str,
            "degrees_of_freedom": ARRAY,
            "influence": Maybe(ARRAY),
            "influential": [int],
        }
    ),
}
_ESTIMATE = {
    **_FORMULA_FIT,
    **dict.fromkeys(["score", "jacobian"], ARRAY),
    "iterations": int,
    **dict.fromkeys(["balanced", "resolution", "misfit"], Maybe(float)),
    "failure": Maybe(str),
}
_Q_FIT = {
    **_ESTIMATE,
    "family": Maybe(str),
    "args": [VALUE],
    "offset_column": Maybe(str),
    "whole_counts": bool,
}
_TPCR_FIT = {
    **dict.fromkeys(["k", "n_params"], int),
    **dict.fromkeys(["coef", "intercept", "Sigma", "directions", "spikes", "x_scale"], ARRAY),
    **dict.fromkeys(["noise_variance", "loglik", "penalized_loglik"], float),
    **dict.fromkeys(["aic", "bic", "criterion"], float),
    **dict.fromkeys(["boundary", "converged"], bool),
    "std_errors": Maybe(ARRAY),
    "cov_factors": Maybe(dict.fromkeys(["variances", "within", "across"], ARRAY)),
}

KINDS: dict[str, dict[str, Any]] = {
    "pqtr": _FIT,
    "pqtr_cv": {
        **_TUNED_FIT,
        "ridge": Maybe(float),
        "ridges": Maybe([{"ridge": float, "loss": float}]),
        "u_grid": [[int]],
        "failures": [{"u": [int], "reason": str}],
    },
    "pqtr_refined": {
        **_TUNED_FIT,
        "rank": int,
        "trust": Maybe(ARRAY),
        "tied": Maybe(bool),
        "trials": _TRIALS,
    },
    "pqtr_distribution": {
        **dict.fromkeys(["coef", "spread_coef", "gamma", "locations", "spreads"], ARRAY),
        **dict.fromkeys(["y", "trust", "folds"], ARRAY),
        **{name: _FIT[name] for name in ("converged", "dropped", "covariates", "cells")},
        **dict.fromkeys(["event", "entry"], Maybe(ARRAY)),
        "names": Maybe([VALUE]),
        "trials": _TRIALS,
        "model": {
            **dict.fromkeys(["x_mean", "z_mean", "z_scale"], ARRAY),
            **{name: [ARRAY] for name in ("conversion", "maps", "adjustments", "terms")},
            **dict.fromkeys(["unit_diagonal", "is_positive"], bool),
            **dict.fromkeys(["scale", "errors"], _SCALE),
            "cells": str,
            **dict.fromkeys(["horizon", "time_offset"], Maybe(float)),
            "classes": [float],
        },
    },
    "distribution_levels": {"fit": RESULT, "tau": [float]},
    "levels": {"fits": [RESULT]},
    "permutation_test": {
        **dict.fromkeys(["correlations", "cell_p_values", "cell_q_values"], ARRAY),
        "uncorrected_p_values": ARRAY,
        **dict.fromkeys(["cluster_p_values", "trust"], Maybe(ARRAY)),
        "neighbours": Maybe(str),
        "tau": VALUE,
        "p_value": float,
        "permutations": int,
        "scheme": str,
        "dropped": [str],
        "cells": _CELLS,
    },
    "bootstrap": {
        "fit": RESULT,
        **dict.fromkeys(["std_errors", "sign_stability"], ARRAY),
        **dict.fromkeys(["replicates", "failures"], int),
        "tau": Maybe(float),
        "trust": Maybe(ARRAY),
        "effects": [
            {
                **dict.fromkeys(["estimate", "std_error", "degrees_of_freedom"], float),
                "bias": Maybe(float),
                "withheld": Maybe(str),
            }
        ],
    },
    "cross_validate": {
        "method": str,
        "tau": VALUE,
        **dict.fromkeys(["y", "folds", "held_out"], ARRAY),
        "dropped": [str],
        "overall": [_PERFORMANCE],
        "by_fold": [[_PERFORMANCE]],
        "u": [[[int]]],
        "repeats": Maybe(int),
        "left_out": Maybe([int]),
        **dict.fromkeys(["influence", "groups"], Maybe(ARRAY)),
    },
    "prediction_intervals": {
        **dict.fromkeys(["coverage", "margin", "width", "baseline_width"], float),
        **dict.fromkeys(["fits", "validation"], RESULT),
    },
    "quantile_regression": {
        **dict.fromkeys(["tau", "loss"], float),
        **dict.fromkeys(["coef", "rank_scores", "residuals"], ARRAY),
        "dropped": [int],
        "converged": bool,
    },
    "rq": {**_FORMULA_FIT, "tau": float},
    "rq_levels": {"fits": [RESULT]},
    "qest": _Q_FIT,
    "qlm": _Q_FIT,
    "qcoxph": {**_ESTIMATE, "knots": ARRAY, "means": ARRAY},
    "survival_curves": {
        **dict.fromkeys(["times", "survival", "cumhaz", "cumhaz_std_errors"], ARRAY),
        **dict.fromkeys(["lower", "upper"], Maybe(ARRAY)),
        **dict.fromkeys(["at_risk", "events", "censored"], ARRAY),
        "labels": [str],
    },
    "tpcr": {
        "k": int,
        "path": [_TPCR_FIT],
        "setting": {
            "rows": int,
            "rho": float,
            "criterion": str,
            **dict.fromkeys(["x_names", "y_names"], Maybe([VALUE])),
            "one_response": bool,
        },
    },
}
