"""Skill on real data: the fractional drop in held-out check loss against the covariates alone.

A predictor takes (X, y, Z, groups, X_new, Z_new) and gives a column for each of LEVELS.
"""

import numpy as np

from pqtr import quantile_regression

LEVELS = np.array([0.1, 0.5, 0.9])
SETS = [
    "abide_age",
    "battery_life",
    "dti_pasat",
    "hcp_vocabulary",
    "impac_cortex_age",
    "mipdb_eeg_age",
    "oasis_axial_age",
    "pixar_fc_age",
    "soop_lesion_nihss",
    "sugar_ash",
]


KEPT_ASIDE = ["battery_life", "mipdb_eeg_age", "pixar_fc_age"]
"""The estimators were designed without their skill on these."""


def groups_of(data):
    """Groups count if there are 30 or more."""
    groups = np.unique(data.get("groups", 0), return_inverse=True)[1]
    return groups if groups.max() >= 29 else None


def predictor(method):
    def predict(X, y, Z, groups, X_new, Z_new):
        fits = method(X, y, LEVELS, Z, groups=groups, subject_axis=0)
        return fits.predict(X_new, Z_new, subject_axis=0)

    return predict


def skill(predictor, data):
    """Five folds, repeated three times below 400 subjects."""
    X, y, Z = data["X"].astype(float), data["y"].astype(float), data.get("Z")
    groups, losses = groups_of(data), np.zeros((2, len(LEVELS)))
    for seed in range(3 if len(y) < 400 else 1):
        folds = assign_folds(len(y), groups, seed)
        for out in (folds == fold for fold in range(5)):
            training = [None if part is None else part[~out] for part in (X, y, Z, groups)]
            for loss, predict in zip(losses, (predictor, covariates_only), strict=True):
                loss += check_losses(
                    y[out], predict(*training, X[out], None if Z is None else Z[out])
                ).sum(0)
    return np.mean(1 - losses[0] / losses[1])


def assign_folds(count, groups, seed):
    rng = np.random.default_rng(seed)
    return (
        rng.permutation(count) % 5
        if groups is None
        else (rng.permutation(groups.max() + 1) % 5)[groups]
    )


def check_losses(y, quantiles):
    missed = y[:, None] - quantiles
    return missed * (LEVELS - (missed < 0))


def design(count, Z):
    return np.ones((count, 1)) if Z is None else np.column_stack([np.ones(count), Z])


def fitted_quantiles(A, y, A_new):
    return np.column_stack([A_new @ quantile_regression(A, y, tau).coef for tau in LEVELS])


def covariates_only(X, y, Z, groups, X_new, Z_new):
    return fitted_quantiles(design(len(y), Z), y, design(len(X_new), Z_new))
