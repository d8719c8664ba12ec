import numpy as np
import pytest
import reference
from problems import hide, triplets
from scipy import sparse

from fastgmc import InputError
from fastgmc.inputs.checks import on_host
from fastgmc.kernels import Entries, masked_residual, zoomout_gradient
from fastgmc.kernels.backends import choose_backends
from fastgmc.kernels.cpu import backend as cpu
from fastgmc.kernels.cpu import compiled, layout
from fastgmc.kernels.cuda import backend as cuda

TOLERANCE = {"float32": 3e-5, "float64": 1e-12}


def assert_close(actual, expected, dtype="float64"):
    for got, wanted in zip(map(on_host, actual), map(on_host, expected), strict=True):
        np.testing.assert_allclose(
            got, wanted, rtol=0, atol=TOLERANCE[dtype] * np.abs(wanted).max()
        )


@pytest.fixture
def split_everything(monkeypatch):
    """Make small inputs take the paths of large ones: threads, tiles, stairs and strips."""
    monkeypatch.setattr(cpu.CpuBackend, "shares", lambda self, *_: self.team.size)
    monkeypatch.setattr(cpu.CpuBackend.split, "__defaults__", (1,))
    monkeypatch.setattr(cpu, "BLAS_GRAIN", 1)
    monkeypatch.setattr(cpu, "GRAM_STRIP", 3)
    monkeypatch.setattr(cpu, "TRANSPOSE_STRIP", 7)
    monkeypatch.setattr("fastgmc.kernels.cpu.entries.TILE_BYTES", 1000)
    monkeypatch.setattr("fastgmc.kernels.cpu.entries.MIN_RUN", 2)
    monkeypatch.setattr(cpu, "ROW_BLOCK", 6)
    monkeypatch.setattr("fastgmc.core.entries.PIECE", 1)
    monkeypatch.setattr("fastgmc.kernels.cuda.sparse.SEGMENT", 5)
    for backend in (cpu.CpuBackend, cuda.CudaBackend):
        monkeypatch.setattr(backend, "stair_width", 3)


def check_masked_residual(rng, shape, width, dtype, **options):
    observed = hide(rng.normal(size=shape), 0.4)
    observed[0, 0] = 1
    left, right = (rng.normal(size=(size, width)) for size in shape)
    residual = np.nan_to_num(left @ right.T - observed)
    assert_close(
        masked_residual(Entries(observed, dtype=dtype, **options), left, right),
        (np.sum(residual**2), 2 * residual @ right, 2 * residual.T @ left),
        dtype,
    )


def check_zoomout(rng, shape, resolution, n_levels, dtype, **options):
    observed = hide(rng.normal(size=shape), 0.4)
    observed[0, 0] = 1
    p, q = resolution
    a, c, b = (rng.normal(size=size) for size in ((shape[0], p), (p, q), (shape[1], q)))
    ps, qs = (np.sort(rng.integers(1, size + 1, n_levels)) for size in resolution)
    levels = list(zip(ps, qs, rng.random(n_levels), strict=True))
    assert_close(
        zoomout_gradient(Entries(observed, dtype=dtype, **options), a, c, b, levels),
        reference.zoomout(observed, a, c, b, levels),
        dtype,
    )


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("width", [1, 32, 45, 128, 256, 300])
def test_masked_residual(backend, dtype, width, rng):
    check_masked_residual(rng, (13, 9), width, dtype, backend=backend)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize(
    ("resolution", "n_levels"), [((1, 1), 1), ((5, 9), 1), ((20, 7), 6), ((150, 160), 200)]
)
def test_zoomout(backend, dtype, resolution, n_levels, rng):
    check_zoomout(rng, (9, 13), resolution, n_levels, dtype, backend=backend)


@pytest.mark.usefixtures("split_everything")
@pytest.mark.parametrize("instructions", compiled.instruction_sets())
@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("seed", range(12))
def test_random_problems_on_every_build(instructions, dtype, seed, monkeypatch):
    monkeypatch.setenv("FASTGMC_INSTRUCTIONS", instructions)
    rng = np.random.default_rng(seed)
    shape, n_threads = rng.integers(1, 60, 2), 1 + seed % 4
    check_masked_residual(rng, shape, rng.integers(1, 200), dtype, n_threads=n_threads)
    check_zoomout(rng, shape, rng.integers(1, 40, 2), 1 + seed, dtype, n_threads=n_threads)


@pytest.mark.usefixtures("split_everything")
@pytest.mark.parametrize("width", [16, 200])
def test_tiles_and_threads(backend, width, rng):
    check_masked_residual(rng, (40, 55), width, "float64", backend=backend, n_threads=3)
    check_zoomout(rng, (40, 55), (width, 9), 5, "float64", backend=backend, n_threads=3)


@pytest.mark.usefixtures("split_everything")
@pytest.mark.parametrize("width", [1, 7, 8, 19, 64, 131])
def test_backend_algebra(backend, width, rng):
    check_algebra(rng, backend, width)


def check_algebra(rng, backend, width):
    engine, _ = choose_backends(backend, "float64", 3)
    x, y = rng.normal(size=(2, 50, width))
    matrix = sparse.random_array((30, 50), density=0.1, format="csr", rng=rng)
    rows, cols = rng.integers(50, size=(2, 40))
    down, across = rng.random(50), rng.random(width)
    on = engine.array
    with engine.running():
        results = [
            engine.sparse(matrix)(on(x)),
            engine.sampled_product(on(rows), on(cols), on(x), on(y)),
            engine.matmul(on(x).T, on(y), add_to=on(y.T @ x)),
            engine.matmul(on(x), on(y).T),
            engine.gram(on(x), on(down[:, None] * x)),
            engine.combine(2, on(x), -3, on(y)),
            engine.damp(on(x), on(down), on(across)),
            engine.column_squares(on(x)),
            engine.transpose(on(x)),
        ]
        assert float(engine.dot(on(x), on(y))) == pytest.approx(np.sum(x * y))
        products = engine.dots([(on(x[:1]), on(y[:1])), (on(x).T, on(y).T), (on(y), on(y))])
        assert products == pytest.approx([x[0] @ y[0], np.sum(x * y), np.sum(y * y)])
    expected = [
        matrix @ x,
        (x @ y.T)[rows, cols],
        x.T @ y + y.T @ x,
        x @ y.T,
        x.T @ (down[:, None] * x),
        2 * x - 3 * y,
        x / (1 + np.outer(down, across)),
        np.sum(x**2, axis=0),
        x.T,
    ]
    assert_close(map(engine.to_host, results), expected)


@pytest.mark.usefixtures("split_everything")
@pytest.mark.parametrize("width", [5, 100])
def test_weights(backend, width, rng):
    check_weights(rng, backend, (20, 31), width)


def check_weights(rng, backend, shape, width):
    """A weight of w must act as w copies of the entry."""
    observed, weights = rng.normal(size=shape), rng.integers(0, 4, shape)
    a, c, b = (rng.normal(size=(size, width)) for size in (shape[0], width, shape[1]))
    entries = Entries(observed, weights=weights, backend=backend, dtype="float64")
    levels, residual = [(1, 2, 0.5), (width, width, 2)], a @ b.T - observed
    copies = [
        reference.zoomout(np.where(weights > k, observed, np.nan), a, c, b, levels)
        for k in range(3)
    ]
    assert_close(zoomout_gradient(entries, a, c, b, levels), map(sum, zip(*copies, strict=True)))
    slope = 2 * weights * residual
    assert_close(
        masked_residual(entries, a, b), (np.sum(weights * residual**2), slope @ b, slope.T @ a)
    )


def test_a_few_full_rows_are_shared_evenly():
    counts = np.r_[np.full(8, 1000), np.ones(992, int)]
    shares = [counts[first:last].sum() for first, last in layout.RowWork(counts).ranges(2)]
    assert max(shares) < 0.6 * counts.sum()


def test_factors_are_not_changed_and_may_be_read_only(backend, rng):
    entries = Entries(triplets(hide(np.ones((6, 5)), 0.8)), shape=(6, 5), backend=backend)
    left, right = rng.random((6, 16), np.float32), np.asfortranarray(rng.random((5, 16)))
    expected = masked_residual(entries, left.copy(), right.copy())
    left.flags.writeable = right.flags.writeable = False
    assert_close(masked_residual(entries, left, right), expected)


def test_wrong_arguments_are_refused():
    entries, a, c, b = Entries(np.ones((4, 3))), np.ones((4, 2)), np.ones((2, 2)), np.ones((3, 2))
    for call, message in [
        (lambda: masked_residual(entries, b, a), r"left must have shape \(4, k\)"),
        (lambda: masked_residual(entries, a, b[:, :1]), r"right must have shape \(3, 2\)"),
        (lambda: masked_residual(entries, a[:, :0], b[:, :0]), "left must have shape"),
        (lambda: masked_residual(a, a, b), "must be of type Entries"),
        (lambda: zoomout_gradient(entries, a, c, b, [(3, 2, 1)]), "larger than c"),
        (lambda: zoomout_gradient(entries, a, c, b, [(2, 1, 1), (1, 2, 1)]), "nested"),
        (lambda: zoomout_gradient(entries, a, c, b, []), "at least one level"),
        (lambda: Entries(([0, 0], [0, 0], [1, 2])), "repeats"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
