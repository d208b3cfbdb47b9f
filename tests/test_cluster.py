"""Dask arrays on a real cluster of two worker processes."""

import os

import dask.array as da
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal

from pqtr import permutation_test, pqtr, pqtr_cv
from pqtr._sources import blocks as _blocks
from support import assert_close, assert_same_fit, simulate

X, y, Z = simulate(120, (9, 8, 7), covariates=2)


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("chunks", [(25, -1, -1, -1), (70, 4, 5, 3)])
def test_only_results_come_back(client, chunks, monkeypatch):
    monkeypatch.setattr(_blocks.Reader, "blocks", lambda *_: pytest.fail("a block was fetched"))
    array = da.from_array(X, chunks)
    fits = pqtr(array, y, [0.2, 0.5], Z, 2)
    assert_same_fit(fits[0], pqtr(X, y, 0.2, Z, 2), 1e-8)
    assert_close(fits.predict(array, Z), fits.predict(), 1e-8)
    assert_close(pqtr_cv(array, y, Z=Z).cv_loss, pqtr_cv(X, y, Z=Z).cv_loss, 1e-8)
    assert_array_equal(
        permutation_test(array, y, Z=Z).cell_p_values, permutation_test(X, y, Z=Z).cell_p_values
    )


def test_a_worker_may_die_midway(client, tmp_path):
    def fatal_once(block, block_id=None):
        if block_id[0] == 3 and not (tmp_path / "died").exists():
            (tmp_path / "died").write_text(str(os.getpid()))
            os._exit(1)
        return block

    array = da.from_array(X, (15, -1, -1, -1)).map_blocks(fatal_once, meta=X[:0])
    fit = pqtr(array, y, Z=Z)
    assert int((tmp_path / "died").read_text("utf-8")) != os.getpid()
    assert_same_fit(fit, pqtr(X, y, Z=Z), 1e-8)
