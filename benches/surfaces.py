"""Cross-validated PQTR on surfaces, beside scikit-learn's ridge regression."""

import subprocess
import sys
from functools import partial

import numpy as np
from sklearn.linear_model import RidgeCV

from pqtr import pqtr_cv
from timing import Shape, header, label, ms, race, row, study

_PEAK = """
import numpy, pqtr
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
X = numpy.random.default_rng(0).standard_normal((300, *{}), "f4")
before = peak()
pqtr.pqtr_cv(X, X.reshape(300, -1)[:, :9].sum(1))
print((peak() - before) >> 10)
"""


def times() -> None:
    header("Work", "pqtr_cv", "RidgeCV", "Ratio", "Memory beyond X")
    shapes: list[Shape] = [(2, 32_492), (32_492, 2), (163_842,), (163_842, 1, 1), (163_842, 2)]
    for shape in shapes:
        X, y = study(300, shape, np.float32)
        own, peer = race(partial(pqtr_cv, X, y), partial(RidgeCV().fit, X.reshape(300, -1), y))
        peak = subprocess.check_output([sys.executable, "-c", _PEAK.format(shape)], text=True)
        row(label(X), ms(own), ms(peer), f"{peer / own:.2f}", f"{int(peak)} MB")
