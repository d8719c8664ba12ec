"""The SGMC objective and its gradient, term by term.

With ``A = Phi P`` and ``B = Psi Q`` the estimate is ``X = A C B^T``, and the objective is::

    sum_k w_k |mask * (X_k - M)|^2                              data (zoomout)
    + mu_r tr(X^T L_r X)        + mu_c tr(X L_c X^T)            Dirichlet
    + rho_r |off(A^T L_r A)|^2  + rho_c |off(B^T L_c B)|^2      diagonalisation
    + o_r |A^T A - I|^2         + o_c |B^T B - I|^2             orthogonality

Phi and Psi are orthogonal, so a gradient step on P or Q is the same step on A or B. Only
the sparse Laplacians appear here, never their eigenvectors.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from fastgmc.kernels.protocol import Array, Backend, PackedEntries, Scalar, SparseOperator
from fastgmc.kernels.zoomout import Level, Zoomout
from fastgmc.methods.sgmc.levels import weight_containing

Point = dict[str, Array]
"""The variables, by the paper's names: "P" holds A (m, p), "C" is (p, q), "Q" holds B (n, q)."""


@dataclass(frozen=True)
class SideTerms:
    """The graph and the weights of the rows, or of the columns."""

    curvature: Array
    """Shape (n,): each node's share of observed entries, plus its degree's Dirichlet weight."""
    laplacian: SparseOperator | None = None
    dirichlet: float = 0.0
    diagonalization: float = 0.0
    orthogonality: float = 0.0


class Evaluation(NamedTuple):
    """The objective at a point, where the estimate is ``left @ right.T``."""

    point: Point
    value: float
    gradient: Point
    left: Array
    right: Array


class _Basis:
    """Z = A or B, with the products that the terms share, each computed when first needed."""

    def __init__(self, backend: Backend, name: str, side: SideTerms, vectors: Array) -> None:
        self.backend, self.name, self.side, self.vectors = backend, name, side, vectors

    @cached_property
    def laplacian_product(self) -> Array:
        """L Z, shape (n, p)."""
        assert self.side.laplacian
        return self.side.laplacian(self.vectors)

    @cached_property
    def gram(self) -> Array:
        """Z^T Z, shape (p, p)."""
        return self.backend.gram(self.vectors, self.vectors)

    @cached_property
    def energy(self) -> Array:
        """Z^T L Z, shape (p, p)."""
        return self.backend.gram(self.vectors, self.laplacian_product)


class _Gradient:
    """Collects the terms' gradients, and applies the chain rule once for all of them.

    Besides "P", "C" and "Q", a term may add to "U", the gradient for ``U = A C``, and to
    "P gram" and "P energy" (Q alike): small matrices S that stand for ``A S`` and ``L A S``.
    """

    def __init__(self, backend: Backend, train: str) -> None:
        self.backend = backend
        self.parts: dict[str, Array] = {}
        self.wanted = set(train)
        if "P" in train or "C" in train:
            self.wanted.add("U")

    def wants(self, name: str) -> bool:
        return name[0] in self.wanted

    def add(self, name: str, array: Array, weight: float = 1.0) -> None:
        """Add ``weight * array``. The array is given away, and may be overwritten."""
        if not self.wants(name):
            return
        if name in self.parts:
            self.backend.combine(1, self.parts[name], weight, array, out=self.parts[name])
        elif weight == 1:
            self.parts[name] = array
        else:
            self.parts[name] = self.backend.combine(weight, array, 0, array, out=array)

    def add_product(self, name: str, a: Array, b: Array) -> None:
        if self.wants(name):
            self.parts[name] = self.backend.matmul(a, b, add_to=self.parts.get(name))

    def finish(self, rows: _Basis, core: Array, cols: _Basis) -> Point:
        """The gradient of each trained variable, in that variable's shape."""
        if (grad_u := self.parts.pop("U", None)) is not None:
            self.add_product("P", grad_u, core.T)
            self.add_product("C", rows.vectors.T, grad_u)
        for basis in (rows, cols):
            if (small := self.parts.pop(f"{basis.name} gram", None)) is not None:
                self.add_product(basis.name, basis.vectors, small)
            if (small := self.parts.pop(f"{basis.name} energy", None)) is not None:
                self.add_product(basis.name, basis.laplacian_product, small)
        return self.parts


class Objective:
    """Call it on a `Point` for the value, and the gradient of each variable in `train`."""

    def __init__(
        self,
        backend: Backend,
        entries: PackedEntries,
        levels: list[Level],
        sides: tuple[SideTerms, SideTerms],
        train: str,
        constant: float = 0.0,
    ) -> None:
        self.constant = constant
        self.backend, self.entries, self.sides, self.train = backend, entries, sides, train
        p, q, weight = levels[-1]
        self.zoomout = None if len(levels) == 1 and weight == 1 else Zoomout(backend, levels)
        shape = len(sides[0].curvature), len(sides[1].curvature)
        self.form_estimate = _forming_estimate_is_cheaper(shape, (p, q), sides, train, self.zoomout)
        self._bases: dict[str, _Basis] = {}
        # The total weight of the levels that contain each row of C, and each column.
        rows, cols = (backend.array(weight_containing(levels, axis)) for axis in (0, 1))
        curvature = float(sides[0].curvature.mean() + sides[1].curvature.mean())
        self._basis_weights = 2 * rows, 2 * cols
        self._core_weights = curvature * rows**0.5, cols**0.5

    def __call__(self, point: Point) -> Evaluation:
        rows, core, cols = self._basis("P", point), point["C"], self._basis("Q", point)
        gradient = _Gradient(self.backend, self.train)

        value, left, right = self._data(rows, core, cols, gradient)
        if self.form_estimate:
            u = self.backend.matmul(rows.vectors, core) if self.zoomout else left
            value += self._dirichlet_from_estimate(u, cols.vectors, gradient)
        else:
            value += self._dirichlet(rows, core, cols, gradient, transposed=False)
            value += self._dirichlet(cols, core.T, rows, gradient, transposed=True)
        for basis in (rows, cols):
            value += self._diagonalization(basis, gradient)
            value += self._orthogonality(basis, gradient)

        gradients = gradient.finish(rows, core, cols)
        return Evaluation(point, float(value) + self.constant, gradients, left, right)

    def stiffness(self, point: Point) -> dict[str, tuple[Array, Array]]:
        """A rough diagonal of the Hessian: for each variable, two vectors to multiply out."""
        rows, cols = self.sides
        a, b = (self.backend.column_squares(point[name]) for name in "PQ")
        core = point["C"] * point["C"]
        return {
            "P": (rows.curvature, self._basis_weights[0] * core.dot(b)),
            "C": (self._core_weights[0] * a, self._core_weights[1] * b),
            "Q": (cols.curvature, self._basis_weights[1] * a.dot(core)),
        }

    def _basis(self, name: str, point: Point) -> _Basis:
        """A basis that is not trained keeps its products from one call to the next."""
        basis = self._bases.get(name)
        if basis is None or basis.vectors is not point[name]:
            side = self.sides[0 if name == "P" else 1]
            basis = _Basis(self.backend, name, side, point[name])
            if name not in self.train:
                self._bases[name] = basis
        return basis

    def _data(
        self, rows: _Basis, core: Array, cols: _Basis, gradient: _Gradient
    ) -> tuple[Scalar, Array, Array]:
        """The data term, and factors of the estimate with m and with n rows."""
        a, b = rows.vectors, cols.vectors
        if self.zoomout:
            loss, *grads, left, right = self.zoomout(self.entries, a, core, b, self.train)
            for name, grad in zip("PCQ", grads, strict=True):
                gradient.add(name, grad)
            return loss, left, right
        u = self.backend.matmul(a, core)
        loss, grad_u, grad_b = self.entries.gradients(u, b)
        gradient.add("U", grad_u)
        gradient.add("Q", grad_b)
        return loss, u, b

    def _dirichlet(
        self, own: _Basis, core: Array, other: _Basis, gradient: _Gradient, transposed: bool
    ) -> Scalar:
        """tr(X^T L X) = <A^T L A C, C B^T B> for the rows, with no matrix larger than C."""
        if not (mu := own.side.dirichlet):
            return 0.0
        backend = self.backend
        energy_core = backend.matmul(own.energy, (2 * mu) * core)
        core_gram = backend.matmul(core, other.gram)
        if transposed:
            gradient.add_product("C", other.gram, energy_core.T)
        else:
            gradient.add_product("C", energy_core, other.gram)
        gradient.add_product(f"{own.name} energy", core_gram, (2 * mu) * core.T)
        gradient.add_product(f"{other.name} gram", core.T, energy_core)
        return backend.dot(energy_core, core_gram) / 2

    def _dirichlet_from_estimate(self, u: Array, b: Array, gradient: _Gradient) -> Scalar:
        """Both energies at once, from the dense X: fewer operations near full resolution."""
        backend, (rows, cols) = self.backend, self.sides
        estimate = backend.matmul(u, b.T)
        down = across = estimate  # a side without the term has weight 0
        if rows.laplacian and rows.dirichlet:
            down = rows.laplacian(estimate)
        if cols.laplacian and cols.dirichlet:
            across = backend.transpose(cols.laplacian(backend.transpose(estimate)))
        slope = backend.combine(2 * rows.dirichlet, down, 2 * cols.dirichlet, across)
        gradient.add_product("U", slope, b)
        gradient.add_product("Q", slope.T, u)
        return backend.dot(estimate, slope) / 2

    def _diagonalization(self, basis: _Basis, gradient: _Gradient) -> Scalar:
        if not (rho := basis.side.diagonalization):
            return 0.0
        off = basis.energy.copy()
        _diagonal(off).fill(0)
        value = rho * self.backend.dot(off, off)
        gradient.add(f"{basis.name} energy", off, 4 * rho)
        return value

    def _orthogonality(self, basis: _Basis, gradient: _Gradient) -> Scalar:
        if not (weight := basis.side.orthogonality):
            return 0.0
        excess = basis.gram.copy()
        _diagonal(excess)[...] -= 1
        value = weight * self.backend.dot(excess, excess)
        gradient.add(f"{basis.name} gram", excess, 4 * weight)
        return value


def _diagonal(square: Array) -> Array:
    """A writable view of the diagonal of a C-ordered array."""
    return square.ravel()[:: len(square) + 1]


def _forming_estimate_is_cheaper(
    shape: tuple[int, int],
    resolution: tuple[int, int],
    sides: tuple[SideTerms, SideTerms],
    train: str,
    zoomout: Zoomout | None,
) -> bool:
    """Compare the multiply-adds that each way adds to what the other terms need anyway."""
    (m, n), (p, q) = shape, resolution
    dense = (3 if "Q" in train else 2) * m * n * q + (3 * m * p * q if zoomout else 0)
    tall = (2 * m * p * p * ("P" in train), 2 * n * q * q * ("Q" in train))
    factored = sum(
        2.5 * p * q * (p + q)
        + tall[own] * (not sides[own].diagonalization)
        + tall[1 - own] * (not sides[1 - own].orthogonality)
        for own in (0, 1)
        if sides[own].dirichlet
    )
    return dense < factored
