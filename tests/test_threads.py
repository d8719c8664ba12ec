import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from problems import QUICK, hide, low_rank
from threadpoolctl import threadpool_info, threadpool_limits

from fastgmc import complete
from fastgmc.kernels.threads import Team

OBSERVED = hide(low_rank((400, 300)), 0.3)


def fit(backend="auto", **options):
    method = replace(QUICK, resolution=32, max_iter=5)
    return complete(OBSERVED, method=method, backend=backend, n_threads=2, **options).to_dense()


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def test_concurrent_fits_agree_and_leave_nothing_behind(backend):
    expected, threads = fit(backend), threading.active_count()
    limits = blas_threads()
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(fit, [backend] * 8):
            np.testing.assert_array_equal(result, expected)
    assert blas_threads() == limits
    assert threading.active_count() == threads


def test_an_interrupt_restores_the_blas_limit():
    def interrupt(record):
        raise KeyboardInterrupt

    with threadpool_limits(2, "blas"):
        limits = blas_threads()
        with pytest.raises(KeyboardInterrupt):
            fit(callback=interrupt)
        assert blas_threads() == limits


@pytest.mark.skipif(sys.platform != "linux", reason="fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_child_can_fit(backend):
    if backend == "cuda":
        pytest.skip("CUDA itself does not survive a fork")
    expected = fit(backend)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(fit, [backend]).get(60), expected)


def test_a_team_keeps_order_and_passes_errors_on():
    team = Team(3)
    assert team.map(lambda x: x * x, range(20)) == [x * x for x in range(20)]
    with pytest.raises(ZeroDivisionError):
        team.map(lambda x: 1 / x, [3, 2, 1, 0])
    assert team.map(abs, [-1, -2]) == [1, 2]
    team.close()


def test_the_default_call_does_not_import_numba():
    program = "import sys, fastgmc; fastgmc.complete(([0, 1], [0, 1], [1, 2])); print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert "numba" not in modules.stdout.split()
