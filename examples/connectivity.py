"""The range of a score, from simulated connectivity matrices, age and site."""

import numpy as np

from pqtr import pqtr_distribution

rng = np.random.default_rng(0)
subjects, regions = 2400, 30
series = rng.standard_normal((subjects, regions, 80))
series[:, :5] += rng.uniform(0, 1, (subjects, 1, 1)) * rng.standard_normal((subjects, 1, 80))
X = np.array([np.corrcoef(one) for one in series])
age, site = rng.uniform(20, 70, subjects), rng.choice(["north", "south", "west"], subjects)

# Coupling among regions 0 to 4 raises the score, and widens its spread.
coupling = X[:, :5, :5].mean(axis=(1, 2))
y = 0.1 * age + 20 * coupling + 5 * coupling * rng.standard_normal(subjects)

train, test = slice(400), slice(400, None)
fit = pqtr_distribution(X[train], y[train], {"age": age[train], "site": site[train]})
print(fit.summary())

low, high = fit.predict(X[test], {"age": age[test], "site": site[test]}, tau=[0.1, 0.9]).T
inside = np.mean((low < y[test]) & (y[test] < high))
print(f"\n{inside:.0%} of new subjects lie between their predicted 0.1 and 0.9 quantiles.")
