"""Ratings and a trust list: a top ten for each user, then a saved model that serves a new one.

python examples/recommend.py [folder with FilmTrust's ratings.txt and trust.txt]
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd

import fastgmc

if len(sys.argv) > 1:
    folder = Path(sys.argv[1])
    ratings = pd.read_csv(folder / "ratings.txt", sep=" ", names=["user", "film", "rating"])
    trust = pd.read_csv(folder / "trust.txt", sep=" ", names=["user", "friend", "trust"])
else:
    data = fastgmc.datasets.ratings((300, 200), 8000)
    ratings = pd.DataFrame(dict(zip(["user", "film", "rating"], data.train, strict=True)))
    trust = pd.DataFrame(dict(zip(["user", "friend"], data.row_graph.nonzero(), strict=True)))

friends = fastgmc.graphs.from_edges(trust["user"], trust["friend"])
fit = fastgmc.complete(
    (ratings["user"], ratings["film"], ratings["rating"]), friends, duplicates="last"
)
films, scores = fit.top_k(fit.row_labels, k=10)
print(pd.DataFrame(films, index=fit.row_labels).head())

with tempfile.TemporaryDirectory() as elsewhere:
    fit.save(Path(elsewhere) / "films.npz")
    served = fastgmc.load(Path(elsewhere) / "films.npz")

liked, best = ratings["film"].value_counts().index[:3], ratings["rating"].max()
served = served.fold_in(
    (["newcomer"] * 3, liked, [best] * 3),
    row_graph=fastgmc.graphs.from_edges(["newcomer"], [ratings["user"][0]]),
)
print("For the newcomer:", *served.top_k("newcomer", k=10)[0])

fastgmc.plot.before_and_after(fit)[0].figure.savefig("recommend.png", dpi=80)
