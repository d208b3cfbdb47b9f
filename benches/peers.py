"""The methods that a user would otherwise pick, as predictors of three quantiles."""

import numpy as np

from skill import LEVELS, assign_folds, design

PENALTIES = np.logspace(-6, 2.5, 18)


def gram(X, X_new):
    old, new = ((values - X.mean(0)).reshape(len(values), -1) for values in (X, X_new))
    return old @ old.T, new @ old.T


class RidgePath:
    """Kernel ridge at every penalty from one eigendecomposition. A has no penalty."""

    def __init__(self, K, K_new, A, A_new, groups):
        U, sizes, _ = np.linalg.svd(A)
        rest = U[:, (sizes > 1e-9 * sizes[0]).sum() :]
        values, vectors = np.linalg.eigh(rest.T @ K @ rest)
        self.V, self.W = rest @ vectors, 1 / (values.clip(0)[:, None] + PENALTIES * values.mean())
        self.to_new = A_new @ np.linalg.pinv(A)
        self.K_new = K_new - self.to_new @ K
        labels = np.arange(len(K)) if groups is None else groups
        self.members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        self.blocks = [
            np.linalg.pinv((self.V[rows] * self.W.T[:, None]) @ self.V[rows].T)
            for rows in self.members
        ]

    def __call__(self, y):
        """Predictions with each subject's group left out, and for the new subjects."""
        dual = self.V @ (self.W * (y @ self.V)[:, None])
        missed = np.empty_like(dual)
        for rows, block in zip(self.members, self.blocks, strict=True):
            missed[rows] = np.einsum("pij,jp->ip", block, dual[rows])
        return y[:, None] - missed, self.K_new @ dual + (self.to_new @ y)[:, None]


def _best_plus_residuals(y, held_out, new):
    best = ((y[:, None] - held_out) ** 2).sum(0).argmin()
    return new[:, [best]] + np.quantile(y - held_out[:, best], LEVELS)


def ridge(X, y, Z, groups, X_new, Z_new):
    path = RidgePath(*gram(X, X_new), design(len(y), Z), design(len(X_new), Z_new), groups)
    return _best_plus_residuals(y, *path(y))


def kernel_ridge(X, y, Z, groups, X_new, Z_new):
    """A Gaussian kernel at two widths."""
    K, K_new = gram(X, X_new)
    lengths = ((X_new - X.mean(0)) ** 2).reshape(len(X_new), -1).sum(1)
    old, new = np.diag(K)[:, None] + np.diag(K) - 2 * K, lengths[:, None] + np.diag(K) - 2 * K_new
    designs = design(len(y), Z), design(len(X_new), Z_new)
    widths = np.median(old) * np.array([0.5, 4])
    paths = [
        RidgePath(np.exp(-old / width), np.exp(-new / width), *designs, groups)(y)
        for width in widths
    ]
    return _best_plus_residuals(y, *map(np.hstack, zip(*paths, strict=True)))


def pls(X, y, Z, groups, X_new, Z_new):
    from sklearn.cross_decomposition import PLSRegression

    K, K_new = gram(X, X_new)
    values, vectors = np.linalg.eigh(K)
    vectors, roots = (
        vectors[:, values > 1e-10 * values[-1]],
        np.sqrt(values[values > 1e-10 * values[-1]]),
    )
    S, A, most = vectors * roots, design(len(y), Z), min(15, len(roots) - 1)

    def predict(rows, A_new, S_new):
        inverse = np.linalg.pinv(A[rows])
        gamma, shares = inverse @ y[rows], inverse @ S[rows]
        model = PLSRegression(most, scale=False).fit(
            S[rows] - A[rows] @ shares, y[rows] - A[rows] @ gamma
        )
        return (A_new @ gamma)[:, None] + np.cumsum(
            model.transform(S_new - A_new @ shares) * model.y_loadings_[0], 1
        )

    folds, held_out = assign_folds(len(y), groups, 1), np.empty((len(y), most))
    for out in (folds == fold for fold in np.unique(folds)):
        held_out[out] = predict(~out, A[out], S[out])
    return _best_plus_residuals(
        y, held_out, predict(folds >= 0, design(len(X_new), Z_new), K_new @ vectors / roots)
    )


def forest(X, y, Z, groups, X_new, Z_new):
    """A quantile forest of extremely randomised trees."""
    from sklearn.ensemble import ExtraTreesRegressor

    varies = X.reshape(len(X), -1).std(0) > 0
    old, new = (
        np.column_stack([a.reshape(len(a), -1)[:, varies], design(len(a), z)[:, 1:]])
        for a, z in ((X, Z), (X_new, Z_new))
    )
    trees = ExtraTreesRegressor(
        100, min_samples_leaf=5, max_features=min(old.shape[1] // 3, 300), random_state=0
    )
    trees.fit(old, y)
    together = (
        a[:, None] == b for a, b in zip(trees.apply(new).T, trees.apply(old).T, strict=True)
    )
    order = np.argsort(y)
    below = (
        np.cumsum(sum(leaf / leaf.sum(1, keepdims=True) for leaf in together)[:, order], 1) / 100
    )
    return np.column_stack([y[order][(below >= tau).argmax(1)] for tau in LEVELS])


PEERS = {"Ridge": ridge, "Kernel ridge": kernel_ridge, "PLS": pls, "Forest": forest}
