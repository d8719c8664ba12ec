"""The papers' figures, drawn from our results."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.reproduce import experiments as plan
from fastgmc.datasets import Dataset

COLOURS = {"dmf": "tab:red", "sgmc": "tab:blue", "sgmc-z": "tab:green"}

Results = dict[tuple, float]


def write(results: Results, sources: plan.Sources, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, figure in {
        "cold_start": cold_start(results),
        "weights": weights(results),
        "resolution": resolution(results),
        "synthetic_ml100k": portrait(sources.load("synthetic_ml100k")),
        "synthetic_netflix": portrait(sources.load("synthetic_netflix")),
        "gmc": gmc(results),
    }.items():
        figure.savefig(folder / f"{name}.png", dpi=80)


def cold_start(results: Results) -> Figure:
    figure = Figure((11, 3.6), layout="constrained")
    panels = figure.subplots(1, len(plan.COLD_RATINGS), sharey=True)
    for axes, ratings in zip(panels, plan.COLD_RATINGS, strict=True):
        for method, colour in COLOURS.items():
            errors = [results["cold", method, users, ratings] for users in plan.COLD_USERS]
            axes.plot(plan.COLD_USERS, errors, "o-", color=colour, label=method.upper())
        axes.set(title=f"Ratings per cold user: {ratings}", xlabel="cold users")
    panels[0].set_ylabel("test RMSE")
    panels[0].legend()
    return figure


def weights(results: Results) -> Figure:
    figure = Figure((11, 4.2), layout="constrained")
    for axes, method in zip(figure.subplots(1, 2), plan.METHODS[1:], strict=True):
        errors = np.array(
            [[results["weights", method, mu, rho] for mu in plan.FACTORS] for rho in plan.FACTORS]
        )
        axes.imshow(errors, "Blues", origin="lower", aspect="auto", vmin=0.9, vmax=1.15)
        for (y, x), error in np.ndenumerate(errors):
            axes.text(
                x, y, f"{error:.3f}", ha="center", va="center", color="w" if error > 1.05 else "k"
            )
        axes.plot(2, 1.7, "gx", markersize=9, markeredgewidth=2)
        table = plan.settings("ml100k", method)
        for axis, weight in ((axes.xaxis, table.dirichlet), (axes.yaxis, table.diagonalization)):
            axis.set_ticks(range(len(plan.FACTORS)), [f"{f * weight[0]:g}" for f in plan.FACTORS])
        axes.set(title=f"{method.upper()}: test RMSE", xlabel=r"$\mu$", ylabel=r"$\rho$")
    return figure


def resolution(results: Results) -> Figure:
    figure = Figure((6.5, 3.8), layout="constrained")
    axes = figure.subplots()
    for method in plan.METHODS[:2]:
        errors = [results["resolution", method, size] for size in plan.RESOLUTIONS]
        axes.semilogx(plan.RESOLUTIONS, errors, "o-", color=COLOURS[method], label=method.upper())
    axes.set_xticks(plan.RESOLUTIONS, map(str, plan.RESOLUTIONS))
    axes.set(xlabel="resolution, p = q", ylabel="test RMSE")
    axes.minorticks_off()
    axes.legend()
    return figure


def portrait(data: Dataset) -> Figure:
    figure = Figure((13, 3.2), layout="constrained")
    matrix, spectrum, *graphs = figure.subplots(1, 4)
    figure.colorbar(matrix.imshow(data.truth, aspect="auto"))
    matrix.set_title("The full matrix")
    rank = np.linalg.matrix_rank(data.truth)
    spectrum.semilogy(np.linalg.svd(data.truth, compute_uv=False)[:rank], ".", markersize=4)
    spectrum.set_title(f"Singular values: rank {rank}")
    for axes, graph, title in zip(
        graphs, (data.row_graph, data.col_graph), ("User", "Item"), strict=True
    ):
        axes.spy(graph, markersize=100 / graph.shape[0], markeredgewidth=0.3)
        axes.xaxis.tick_bottom()
        axes.locator_params(nbins=4)
        axes.set_title(f"{title} graph")
    return figure


def gmc(results: Results) -> Figure:
    def curve(variant: str, wrong: float) -> list[float]:
        return [
            np.mean([results["gmc", variant, wrong, share, seed] for seed in plan.SEEDS[:3]])
            for share in plan.OBSERVED
        ]

    figure = Figure((13, 3.4), layout="constrained")
    panels = figure.subplots(1, len(plan.WRONG_EDGES), sharey=True)
    percent = 100 * np.array(plan.OBSERVED)
    for axes, wrong in zip(panels, plan.WRONG_EDGES, strict=True):
        axes.plot(percent, curve("low rank", 0), "s-", color="tab:blue", label="low rank alone")
        axes.plot(percent, curve("graphs", wrong), "^-", color="tab:green", label="graphs alone")
        axes.plot(percent, curve("both", wrong), ".--", color="tab:red", label="both")
        axes.set(title=f"{wrong:.0%} wrong edges", xlabel="% observed")
    panels[0].set_ylabel("test RMSE")
    panels[0].legend()
    return figure
