"""Each row's best columns, a block of scores at a time."""

import numpy as np
from scipy import sparse

from fastgmc.kernels.cpu.backend import CpuBackend, host_backend
from fastgmc.model.answers import Answers
from fastgmc.model.factors import Model

BLOCK_SCORES = 2**22  # held at once by each thread
MAX_ROWS = 128  # of a block; more would not make the product faster
SHORTLIST = 500  # a likelihood reorders columns a little, so this many more are looked at
FEW_CORRECTED = 1 / 8  # of the columns; beyond it, scoring all of them exactly is quicker


def top_columns(
    host: CpuBackend,
    answers: Answers,
    rows: np.ndarray,
    candidates: np.ndarray,
    seen: sparse.csr_array,
    k: int,
    sign: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Columns and unclipped scores, best first, of shape (len(rows), k). A spare place scores NaN.

    Row i of `seen` marks the places in `candidates` to leave out for ``rows[i]``. Latent scores
    in float32 give a shortlist, which is then ranked by the estimate itself.
    """
    columns, scores = np.zeros((len(rows), k), np.int32), np.full((len(rows), k), np.nan)
    if not (len(rows) and len(candidates)):
        return columns, scores
    model, serial = answers.model, host_backend(1)  # each thread works on a block of its own
    corrected = np.flatnonzero(answers.is_corrected(1, candidates))
    needs_exact = answers.is_corrected(0, rows) | (len(corrected) > FEW_CORRECTED * len(candidates))
    if not needs_exact.all():
        left, right = _in_float32(model, rows, candidates)
    spare = 0 if model.likelihood.is_linear else SHORTLIST
    step = int(np.clip(BLOCK_SCORES // len(candidates), 1, MAX_ROWS))
    starts, places = seen.indptr.astype(np.int64), seen.indices.astype(np.int32)

    def rank(first: int) -> None:
        part = slice(first, first + step)
        if needs_exact[part].any():
            screening, width = sign * answers.block(serial, rows[part], candidates), k
        else:
            screening, width = (sign * left[part]) @ right, k + spare + len(corrected)
            screening[:, corrected] = np.inf  # their latent scores say too little, so list all
        shortlist = np.empty((len(screening), min(width, len(candidates))), np.int32)
        kernels = serial.at_precision(screening.dtype).compiled
        kernels.largest_in_rows(screening, starts[first:], places, shortlist)

        cols = candidates[shortlist]
        cells = np.repeat(rows[part], cols.shape[1]), cols.ravel()
        estimates = np.where(shortlist < 0, np.nan, answers.at(serial, *cells).reshape(cols.shape))
        # Where a likelihood saturates, the latent scores break the ties.
        latent = np.take_along_axis(screening, shortlist, 1)
        order = np.lexsort((cols, -latent, -sign * estimates))[:, :k]
        columns[part, : order.shape[1]] = np.take_along_axis(cols, order, 1)
        scores[part, : order.shape[1]] = np.take_along_axis(estimates, order, 1)

    host.team.map(rank, range(0, len(rows), step))
    return columns, scores


def _in_float32(model: Model, rows: np.ndarray, cols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Matrices whose product orders each row as the latent means do, at a scale float32 holds."""
    left, right = model.rows.vectors[rows], model.cols.vectors[cols]
    right -= model.cols.vectors[0]
    sizes = np.maximum(np.abs(left).max(axis=0), 1e-300)
    right *= sizes
    largest, narrow = max(right.max(), -right.min(), 1e-300), np.empty(right.shape, np.float32)
    np.divide(right, largest, out=narrow, casting="same_kind")
    return (left / sizes).astype(np.float32), narrow.T
