"""Errors carry their cause in fields, and a source's own exceptions come back as they are."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest

import pqtr
from support import simulate

X, y, _ = simulate(40, (4, 3))


def fields(call):
    with pytest.raises(pqtr.InputError) as caught:
        call()
    error = pickle.loads(pickle.dumps(caught.value))
    assert str(error) == str(caught.value)
    return error.kind, error.argument, error.subject, error.cell


@pytest.mark.parametrize("hold", [np.asarray, lambda X: da.from_array(X, (10, -1, -1))])
@pytest.mark.parametrize("call", [pqtr.pqtr, pqtr.cross_validate])
def test_a_bad_cell(call, hold):
    spoiled = X.copy()
    spoiled[27, 2, 1] = np.nan
    assert fields(lambda: call(hold(spoiled), y)) == ("non_finite", "X", 27, (2, 1))


def test_other_kinds():
    table = pd.DataFrame({"y": np.r_[1.0, -1, 2:40], "{place}": 1.0, "x": y})
    assert fields(lambda: pqtr.pqtr(X, 0 * y)) == ("constant", "y", None, ())
    assert fields(lambda: pqtr.qest("y ~ x", table, pqtr.Qgamma())) == ("invalid", "y", 1, ())
    assert fields(lambda: pqtr.tpcr(table, y, 1, scale_X=True)) == ("invalid", "X", None, (1,))


class Failing:
    shape, dtype, chunks = X.shape, X.dtype, X.shape

    def __init__(self, error):
        self.error = error

    def __getitem__(self, _):
        raise self.error


@pytest.mark.parametrize("call", [pqtr.pqtr, pqtr.pqtr_refined, pqtr.bootstrap])
def test_a_sources_own_exceptions(call):
    for error in (KeyboardInterrupt(), MemoryError("full"), SystemExit(3)):
        with pytest.raises(type(error)) as caught:
            call(Failing(error), y)
        assert caught.value is error
    with pytest.raises(ValueError, match="X could not be read: no disk") as caught:
        call(Failing(error := OSError("no disk")), y)
    assert caught.value.__cause__ is error
