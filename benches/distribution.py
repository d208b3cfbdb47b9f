"""`pqtr_distribution`: its calibration, and survival and diagnosis beside the best peers."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.stats import kstest

from designs import arrays, boxes
from pqtr import FitWarning, Surv, pqtr_distribution, pqtr_refined
from skill import SETS, assign_folds, groups_of
from support import real_data
from timing import Array, header, label, ms, race, row

Data = dict[str, Array]
SHAPE = (20, 16)
SQUARE, OTHER = boxes(SHAPE, (3, 9, 4, 10)), boxes(SHAPE, (12, 18, 8, 14))


def splits(data: Data, seed: int = 0) -> Iterator[tuple[Data, Data]]:
    folds = assign_folds(len(data["y"]), groups_of(data), seed)
    kept = [name for name in ("X", "y", "Z", "event", "groups") if name in data]
    for out in (folds == fold for fold in range(5)):
        yield {k: data[k][~out] for k in kept}, {k: data[k][out] for k in kept}


def _standard(X: Array, B: Array) -> Array:
    index = np.tensordot(X, B, B.ndim)
    return index / index.std()


def calibration() -> None:
    warnings.simplefilter("ignore", FitWarning)
    names = "Centile in the middle 80%", "95%", "Within the 80% band", "95%", "Largest gap"
    header("Held-out subjects", *names)

    def report(name: str, y: Array, bands: Array, centiles: Array) -> None:
        inside = [np.abs(centiles - 0.5) <= half for half in (0.4, 0.475)]
        inside += [(bands[:, k] <= y) & (y <= bands[:, -1 - k]) for k in (1, 0)]
        covered = (f"{own.mean():.1%}" for own in inside)
        row(name, *covered, f"{kstest(centiles, 'uniform').statistic:.3f}")

    def held_out(old: Data, new: Data) -> tuple[Array, Array, Array]:
        groups = old["groups"] if groups_of(data) is not None else None
        fit = pqtr_distribution(old["X"], old["y"], old.get("Z"), groups=groups)
        bands = fit.predict(new["X"], new.get("Z"), [0.025, 0.1, 0.9, 0.975])
        middle = fit.cdf(new["X"], new["y"], new.get("Z"))
        # A tied outcome stands for a range of centiles, of which it gets one at random.
        top = 1 - fit.survival(new["X"], new["y"], new.get("Z")).diagonal()
        shares = np.random.default_rng(0).uniform(-1, 1, len(top))
        return new["y"], bands, middle + shares * (top - middle)

    for name in SETS:
        if len((data := real_data(name))["y"]) >= 400:
            found = [held_out(*split) for split in splits(data)]
            report(name, *map(np.concatenate, zip(*found, strict=True)))
    found, is_wide, data = [], [], {}
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = arrays(SQUARE, "autoregressive", 2600, rng)
        spread = np.exp(0.5 * _standard(X, OTHER))
        y = np.exp((2 * _standard(X, SQUARE) + spread * rng.standard_normal(len(X))) / 4)
        found.append(held_out({"X": X[:600], "y": y[:600]}, {"X": X[600:], "y": y[600:]}))
        is_wide += (spread[600:] > 1).tolist()
    columns = [np.concatenate(column) for column in zip(*found, strict=True)]
    for half, chosen in [("narrow", ~np.array(is_wide)), ("wide", np.array(is_wide))]:
        report(f"Simulated, the {half} half", *(column[chosen] for column in columns))


def _flat(old: Data, new: Data) -> tuple[Array, Array]:
    """The standardised cells and covariates."""
    tables = [
        np.column_stack([own["X"].reshape(len(own["y"]), -1), *([own["Z"]] if "Z" in own else [])])
        for own in (old, new)
    ]
    mean, spread = tables[0].mean(axis=0), tables[0].std(axis=0)
    return tuple((own - mean)[:, spread > 0] / spread[spread > 0] for own in tables)


def _records(data: Data) -> Array:
    return np.rec.fromarrays([data["event"].astype(bool), data["y"]], names="event,time")


def _ours(old: Data, new: Data, times: Array) -> tuple[Array, Array]:
    fit = pqtr_distribution(old["X"], Surv(old["y"], old["event"]), old.get("Z"))
    curves = fit.survival(new["X"], times, new.get("Z"))
    return -curves.mean(axis=1), curves


def _curves(model: object, new: Array, times: Array) -> tuple[Array, Array]:
    curves = model.predict_survival_function(new, return_array=True)
    return model.predict(new), curves[:, np.searchsorted(model.unique_times_, times, "right") - 1]


def _cox(old: Data, new: Data, times: Array) -> tuple[Array, Array]:
    """An elastic net, nearly ridge or nearly lasso, tuned by concordance. Z has no penalty."""
    from sksurv.linear_model import CoxnetSurvivalAnalysis
    from sksurv.metrics import concordance_index_censored

    (A, A_new), y = _flat(old, new), _records(old)
    factors = np.ones(A.shape[1])
    factors[A.shape[1] - old.get("Z", A[:, :0]).shape[1] :] = 1e-3
    folds, scores = assign_folds(len(y), None, 1), {}
    for ratio in (0.02, 0.5):
        net = partial(CoxnetSurvivalAnalysis, l1_ratio=ratio, penalty_factor=factors, tol=1e-5)
        alphas = np.geomspace(0.5, 0.005, 12) / ratio
        for out in (folds == fold for fold in range(5)):
            model = net(alphas=alphas).fit(A[~out], y[~out])
            for k, alpha in enumerate(alphas):
                risks = model.predict(A[out], alpha=alpha)
                score = concordance_index_censored(y.event[out], y.time[out], risks)[0]
                scores.setdefault((ratio, k), [net, alphas[: k + 1], 0.0])[2] += score
    net, alphas, _ = max(scores.values(), key=lambda own: own[2])
    model = net(alphas=alphas, fit_baseline_model=True).fit(A, y)
    return _curves(model, A_new, times)


def _forest(old: Data, new: Data, times: Array) -> tuple[Array, Array]:
    from sksurv.ensemble import RandomSurvivalForest

    (A, A_new), y = _flat(old, new), _records(old)
    # Coarse times keep a large cohort's trees small.
    y.time = np.ceil(y.time * 100 / y.time.max()) * y.time.max() / 100
    forest = RandomSurvivalForest(100, min_samples_leaf=10, random_state=0, n_jobs=-1)
    return _curves(forest.fit(A, y), A_new, times)


def _survival_scores(method: Callable, old: Data, new: Data) -> tuple[float, float]:
    from sksurv.metrics import concordance_index_censored, integrated_brier_score

    times = np.linspace(*np.quantile(new["y"][new["event"] == 1], [0.1, 0.8]), 20)
    risks, curves = method(old, new, times)
    y = _records(new)
    brier = integrated_brier_score(np.concatenate([_records(old), y]), y, curves, times)
    return concordance_index_censored(y.event, y.time, risks)[0], brier


def censored_study(censored: float, n: int, rng: np.random.Generator) -> tuple[Data, Array]:
    """Weibull times with proportional hazards, and each subject's true median."""
    X, Z = arrays(SQUARE, "autoregressive", n, rng), rng.standard_normal((n, 1))
    scale = np.exp(-(_standard(X, SQUARE) + 0.5 * Z[:, 0]) / 1.5)
    times, ends = scale * rng.weibull(1.5, n), rng.uniform(size=n)
    ends *= np.quantile(times / ends, 1 - censored)
    data = {"X": X, "Z": Z, "y": np.minimum(times, ends), "event": times <= ends}
    return data, scale * np.log(2) ** (1 / 1.5)


def _simulated_splits(censored: float) -> Iterator[tuple[Data, Data, Array]]:
    for seed in range(5):
        data, medians = censored_study(censored, 1500, np.random.default_rng(seed))
        old, new = (
            {k: v[part] for k, v in data.items()} for part in (slice(500), slice(500, None))
        )
        yield old, new, medians[500:]


def survival() -> None:
    warnings.simplefilter("ignore")
    header("Data", "Concordance: ours", "Cox", "Forest", "Brier score: ours", "Cox", "Forest")
    studies = {f"Simulated, {c:.0%} censored": _simulated_splits(c) for c in (0.2, 0.5, 0.85)}
    studies["pbc_survival"] = (
        one for k in range(3) for one in splits(real_data("pbc_survival"), k)
    )
    studies["nhanes_wear_survival"] = splits(real_data("nhanes_wear_survival"))
    for name, own in studies.items():
        found = [[_survival_scores(m, *two[:2]) for m in (_ours, _cox, _forest)] for two in own]
        row(name, *(f"{score:.4f}" for score in np.mean(found, axis=0).T.ravel()))


def medians() -> None:
    header("Censored", "Medians reached", "Their ratio to the truth", "New times below them")
    for censored in (0.2, 0.5, 0.85):
        found, truth = [], []
        for old, new, true in _simulated_splits(censored):
            fit = pqtr_distribution(old["X"], Surv(old["y"], old["event"]), old["Z"])
            found, truth = [*found, *fit.predict(new["X"], new["Z"])], [*truth, *true]
        reached = np.isfinite(found)
        ratios = np.array(found)[reached] / np.array(truth)[reached]
        below = 1 - np.mean(0.5 ** (ratios**1.5))
        row(f"{censored:.0%}", f"{reached.mean():.0%}", f"{np.median(ratios):.2f}", f"{below:.1%}")


def diagnosis() -> None:
    """Autism in ABIDE, whole or thinned to one subject in five, given sex and age."""
    from sklearn.linear_model import LogisticRegressionCV
    from sklearn.metrics import log_loss, roc_auc_score

    warnings.simplefilter("ignore")
    header("Cases", "AUC: ours", "Logistic ridge", "Log loss: ours", "Logistic ridge")
    whole = real_data("abide_age")
    is_case, Z = whole["Z"][:, 1] == 1, np.column_stack([whole["Z"][:, 0], whole["y"]])
    for name, most in [("Balanced", len(Z)), ("One in five", (~is_case).sum() // 4)]:
        scores = []
        for seed in range(3):
            cases = np.random.default_rng(seed).permutation(np.flatnonzero(is_case))[:most]
            rows = np.sort([*cases, *np.flatnonzero(~is_case)])
            for old, new in splits({"X": whole["X"][rows], "y": is_case[rows], "Z": Z[rows]}, seed):
                fit, (A, A_new) = pqtr_distribution(old["X"], old["y"], old["Z"]), _flat(old, new)
                peer = LogisticRegressionCV(Cs=np.logspace(-5, -1, 9), scoring="neg_log_loss")
                both = (
                    fit.probabilities(new["X"], new["Z"]),
                    peer.fit(A, old["y"]).predict_proba(A_new),
                )
                scores.append(
                    [f(new["y"], p[:, 1]) for f in (roc_auc_score, log_loss) for p in both]
                )
        row(name, *(f"{score:.3f}" for score in np.mean(scores, axis=0)))


def times() -> None:
    warnings.simplefilter("ignore", FitWarning)
    header("Work", "pqtr_distribution", "pqtr_refined at three levels")
    studies = [real_data(name) for name in ("pixar_fc_age", "abide_age", "oasis_axial_age")]
    for n, shape in [(150, (12, 10)), (400, (50, 50)), (2000, (30, 30)), (300, (32, 32, 32))]:
        rng, B = np.random.default_rng(0), boxes(shape, (2, 7) * len(shape))
        X = arrays(B, "autoregressive", n, rng)
        studies.append({"X": X, "y": _standard(X, B) + 0.5 * rng.standard_normal(n)})
    for data in studies:
        X, y, Z = data["X"], data["y"], data.get("Z")
        calls = partial(pqtr_distribution, X, y, Z), partial(pqtr_refined, X, y, [0.1, 0.5, 0.9], Z)
        row(label(X), *map(ms, race(*calls, rounds=2)))
