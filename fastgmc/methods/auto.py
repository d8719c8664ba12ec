"""``method="auto"``: Bayes, unless SGMC is likely to win and then does."""

from fastgmc.methods.bayes.options import Bayes
from fastgmc.methods.bayes.solver import BayesSolver
from fastgmc.methods.holdout import clearly_better
from fastgmc.methods.job import Fit, Job, root_mean_square
from fastgmc.methods.sgmc.options import SGMC
from fastgmc.methods.sgmc.solver import SgmcSolver

# Held-out error, as a share of the values' spread. Above this range the data is too noisy
# for SGMC to beat averaging over a posterior, and below it there is nothing left to gain.
NEARLY_NOISELESS = (0.002, 0.15)
PILOT_HANDICAP = 0.05  # the long chain's gain in mean squared error, which SGMC must beat too


def fit_auto(job: Job) -> Fit:
    if not job.is_local:
        return SgmcSolver(job, SGMC(zoomout="auto"), optional_zoomout=True).fit()
    bayes = BayesSolver(job, Bayes())
    pilot = bayes.pilot()
    if pilot and not job.monitor.stopped and any(graph is not None for graph in job.graphs):
        error = root_mean_square(pilot.errors) / bayes.spread
        if NEARLY_NOISELESS[0] < error < NEARLY_NOISELESS[1]:
            sgmc = SgmcSolver(job, SGMC())
            searched = sgmc.search()
            if clearly_better(sgmc.errors(searched), pilot.errors, PILOT_HANDICAP):
                return sgmc.finish(searched)
    return bayes.finish(pilot)
