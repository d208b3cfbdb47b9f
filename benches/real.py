"""The estimators beside their peers, on ten real data sets."""

import warnings

import numpy as np

from peers import PEERS
from pqtr import FitWarning, pqtr_cv, pqtr_distribution, pqtr_refined
from skill import KEPT_ASIDE, LEVELS, SETS, predictor, skill
from support import real_data
from timing import header, row


def _distribution(X, y, Z, groups, X_new, Z_new):
    fit = pqtr_distribution(X, y, Z, groups=groups, subject_axis=0)
    return fit.predict(X_new, Z_new, LEVELS, subject_axis=0)


OURS = {
    "pqtr_distribution": _distribution,
    "pqtr_refined": predictor(pqtr_refined),
    "pqtr_cv": predictor(pqtr_cv),
}


def table() -> None:
    warnings.simplefilter("ignore", FitWarning)
    header("Data", *OURS, *PEERS, "Best peer")
    found = {}
    for name in SETS:
        own = [skill(one, real_data(name)) for one in (OURS | PEERS).values()]
        found[name] = [*own, max(own[len(OURS) :])]
        row(name + " *" * (name in KEPT_ASIDE), *(f"{value:.3f}" for value in found[name]))
    for title, names in [("Mean", SETS), ("Mean of those marked *", KEPT_ASIDE)]:
        row(title, *(f"{value:.3f}" for value in np.mean([found[name] for name in names], axis=0)))
