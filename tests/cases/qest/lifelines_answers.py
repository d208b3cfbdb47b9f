"""Writes lifelines.json. Run it with PYTHONPATH=tests in the environment of `./run bench`."""

import json
from pathlib import Path

import lifelines
import numpy as np
from lifelines.utils import concordance_index

from pqtr import Qgamma, qcoxph, qest
from survival_support import DATA, draw

rounded = DATA.assign(y=DATA["y"].round(1) + 0.1, x=DATA["x"].round(1))
risk = qcoxph("Surv(y, d) ~ x", rounded).predict()
answers = {
    "version": lifelines.__version__,
    "concordance": concordance_index(rounded["y"], -risk, rounded["d"]),
}
for observed in ("", "c", "ct"):
    data, formula = draw("gamma", 300, observed=observed)
    fit = qest(formula, data, Qgamma())
    entry, levels = fit.entry_levels if "t" in observed else None, fit.uniformity()["level"]
    peer = lifelines.KaplanMeierFitter().fit(fit.levels, data.get("d"), entry=entry)
    answers[f"uniformity {observed}"] = {
        "distribution": peer.cumulative_density_at_times(levels).tolist(),
        "greenwood": np.sqrt(peer._cumulative_sq_.loc[levels].to_numpy()).tolist(),
    }
Path(__file__).with_name("lifelines.json").write_text(json.dumps(answers) + "\n", "utf-8")
