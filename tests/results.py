"""One result of each kind, and what each predicts. Running this file writes any missing fixture."""

import json
from pathlib import Path
from statistics import NormalDist

import nibabel as nib
import numpy as np
import pandas as pd

import pqtr

FOLDER = Path(__file__).parent / "cases" / "saved"


def _noise(*shape, salt):
    """A fixed function, so that no change in a random generator can outdate the fixtures."""
    places = np.arange(np.prod(shape)) + 1000.0 * salt
    return np.reshape(
        [NormalDist().inv_cdf(0.01 + 0.98 * (i * i * 0.7548776662 % 1)) for i in places], shape
    )


X = _noise(60, 4, 3, 2, salt=1)
ROWS = pd.DataFrame(
    {
        "age": 40 + 9 * _noise(60, salt=3),
        "site": pd.Categorical(["c", "a", "b"] * 20, ["c", "b", "a"]),
        "sex": ["f", "m"] * 30,
        "event": np.arange(60) % 5 > 0,
    },
    pd.Index([f"s{i}" for i in range(60)], name="subject"),
)
ROWS["y"] = y = X[:, :2, 0, 0].sum(axis=1) + ROWS["age"] / 9 + _noise(60, salt=4)
ROWS["time"] = np.exp(y / 3)
Z, FLAT = ROWS[["age", "site"]], X[:, :, 0, 0]
IMAGES = [nib.Nifti1Image(x, np.diag([2.0, 2, 3, 1])) for x in X]


def line(theta, tau, data, unit):
    return (
        theta[0] + theta[1] * data[["age"]].to_numpy() / unit + theta[2] * np.log(tau / (1 - tau))
    )


def _predict(fit):
    return fit.predict(X[:3], Z[:3])


def _predict_rows(fit):
    return fit.predict(ROWS[:3])


def _on_a_surface():
    mesh = np.arange(12.0).reshape(4, 3), np.array([[0, 1, 2], [1, 2, 3]])
    outcomes = np.where(np.arange(len(y)) == 2, np.nan, y + 3 * FLAT[:, 1])
    return pqtr.permutation_test(FLAT, outcomes, mesh=mesh, clusters=True, missing="allow")


KINDS = {
    "fit": (
        lambda: pqtr.pqtr(IMAGES, y, Z=Z, mask=X[0] > -1, labels=[list("abcd"), None, [1.5, 2.5]]),
        _predict,
    ),
    "quantiles": (lambda: pqtr.pqtr(X, y, [0.2, 0.8], Z), _predict),
    "cv": (lambda: pqtr.pqtr_cv(X, y, Z=Z), _predict),
    "refined": (lambda: pqtr.pqtr_refined(X, y, Z=Z), _predict),
    "distribution": (
        lambda: pqtr.pqtr_distribution(X, pqtr.Surv(ROWS["time"], ROWS["event"]), Z),
        lambda fit: fit.survival(X[:3], [2, 5], Z[:3]),
    ),
    "distribution_intervals": (
        lambda: pqtr.prediction_intervals(X**3, y, Z, method=pqtr.pqtr_distribution),
        _predict,
    ),
    "intervals": (lambda: pqtr.prediction_intervals(X, y, Z), _predict),
    "test": (lambda: pqtr.permutation_test(X, y, Z=Z), lambda test: test.cell_p_values),
    "surface_clusters": (
        _on_a_surface,
        lambda test: test.clusters(0.5)[["vertex", "size", "x"]].to_numpy(float),
    ),
    "bootstrap": (lambda: pqtr.bootstrap(X, y, Z=Z, replicates=30), lambda found: found.confint()),
    "validation": (lambda: pqtr.cross_validate(X, y, Z=Z), lambda found: found.gain),
    "regression": (lambda: pqtr.quantile_regression(FLAT, y), lambda fit: fit.coef),
    "tpcr": (
        lambda: pqtr.tpcr(FLAT * [4, 3, 1, 1], y, [1, 2]),
        lambda fit: fit.path[0].predict(FLAT[:3]),
    ),
    "qlm": (lambda: pqtr.qlm("y ~ poly(age, 2) + site * sex", ROWS), _predict_rows),
    "qest": (lambda: pqtr.qest("time ~ scale(age) + site", ROWS, pqtr.Qgamma()), _predict_rows),
    "function": (
        lambda: pqtr.qest("y ~ age", ROWS, line, start=[0, 1, 1], args=(9,)),
        _predict_rows,
    ),
    "cox": (lambda: pqtr.qcoxph("Surv(time, event) ~ bs(age, df=3) + sex", ROWS), _predict_rows),
    "counts": (
        lambda: pqtr.qest(
            "visits ~ age", ROWS.assign(visits=np.arange(60) ** 2 % 11), pqtr.Qnegbin()
        ),
        lambda fit: fit.mean(ROWS[:3]),
    ),
    "rq": (lambda: pqtr.rq("y ~ scale(age) + site", ROWS, 0.3), _predict_rows),
    "rq_levels": (lambda: pqtr.rq("y ~ age + sex", ROWS, [0.25, 0.75]), _predict_rows),
    "curves": (
        lambda: pqtr.qcoxph("Surv(time, event) ~ age", ROWS).survfit(ROWS[:2]),
        lambda found: found.survival,
    ),
}


def load(path):
    return pqtr.load(path, Q=line if path.stem == "function" else None)


if __name__ == "__main__":
    folder = FOLDER / f"version{pqtr._archive.VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    for name, (make, use) in KINDS.items():
        if not (path := folder / f"{name}.npz").exists():
            (result := make()).save(path)
            path.with_suffix(".json").write_text(
                json.dumps(np.asarray(use(result)).tolist()) + "\n", "utf-8"
            )
