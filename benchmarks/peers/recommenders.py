"""Other libraries' factorisations. Each takes a data set, fits, and returns a predictor."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from fastgmc.datasets import Dataset
from fastgmc.resources import default_thread_count

SWEEPS, BURN_IN = 200, 20

Predictor = Callable[[], np.ndarray]


def myfm(data: Dataset) -> Predictor:
    """Bayesian factorisation machine with who-rated-what features, as relation blocks."""
    from myfm import MyFMRegressor, RelationBlock

    rows, cols, values = data.train
    pattern = sparse.csr_array((np.ones(len(rows)), (rows, cols)), data.shape)
    tables = []
    for side in (pattern, pattern.T):
        implicit = sparse.diags_array(np.maximum(side.sum(axis=1), 1) ** -0.5) @ side
        tables.append(sparse.csr_matrix(sparse.hstack([sparse.eye_array(side.shape[0]), implicit])))

    def blocks(entries):
        return [
            RelationBlock(index.tolist(), table)
            for index, table in zip(entries, tables, strict=False)
        ]

    model = MyFMRegressor(rank=32 if len(values) > 500_000 else 10, random_seed=0)
    model.fit(
        None,
        values.astype(float),
        X_rel=blocks(data.train),
        n_iter=SWEEPS,
        n_kept_samples=SWEEPS - BURN_IN,
        group_shapes=[*data.shape, *data.shape[::-1]],
    )
    return lambda: model.predict(None, blocks(data.test), n_workers=default_thread_count())


def smurff(data: Dataset) -> Predictor:
    """Bayesian factorisation at rank 16. It predicts the test entries while it samples."""
    import smurff

    mean = data.train[2].mean(dtype=float)
    train, test = (
        sparse.coo_matrix((values.astype(float) - mean, (rows, cols)), data.shape)
        for rows, cols, values in (data.train, data.test)
    )
    session = smurff.TrainSession(
        num_latent=16,
        burnin=BURN_IN,
        nsamples=SWEEPS - BURN_IN,
        num_threads=default_thread_count(),
        seed=0,
        verbose=0,
    )
    session.addTrainAndTest(train, test, smurff.AdaptiveNoise())
    session.init()
    while session.step():
        pass

    def predict():
        found = {tuple(p.coords): p.pred_avg for p in session.getTestPredictions()}
        return mean + np.array([found[cell] for cell in zip(*data.test[:2], strict=True)])

    return predict


def cmfrec(data: Dataset) -> Predictor:
    """Alternating least squares at rank 50."""
    from cmfrec import CMF

    rows, cols, values = data.train
    model = CMF(
        k=50, use_float=True, nthreads=default_thread_count(), precompute_for_predictions=False
    )
    model.fit(sparse.coo_matrix((values, (rows, cols)), data.shape))
    return lambda: model.predict(*data.test[:2])


def surprise(data: Dataset) -> Predictor:
    """SVD by stochastic gradient descent, with its defaults."""
    import pandas as pd
    import surprise

    frame = pd.DataFrame(dict(zip("uir", data.train, strict=True)))
    reader = surprise.Reader(rating_scale=(frame.r.min(), frame.r.max()))
    model = surprise.SVD(random_state=0)
    model.fit(surprise.Dataset.load_from_df(frame, reader).build_full_trainset())
    return lambda: np.array([model.predict(*cell).est for cell in zip(*data.test[:2], strict=True)])
