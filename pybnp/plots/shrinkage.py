"""How far the population pulls each unit from what its own rows say."""

import numpy as np

from pybnp.core.arrays import Floats
from pybnp.core.numerics import expand, one_thread
from pybnp.inference.gibbs.chain import curvature
from pybnp.model.likelihood import Likelihood
from pybnp.model.parameters import Parameters
from pybnp.plots import Axes, Figure
from pybnp.plots.figures import BLUE, GREY, RED, Names, chosen, finished, panels
from pybnp.population.prior import POOLED_SD
from pybnp.results.mixture import Mixture

# An estimate whose standard error is above this share of the vague prior's SD leans on that prior.
_UNDETERMINED = 0.3
_NEWTON_STEPS, _HALVINGS = 40, 12
# Newton's method stops when no unit's log density is expected to gain more than this.
_TOLERANCE = 1e-4


def plot_shrinkage(fit: Mixture, terms: Names = None) -> Figure:
    """Each unit's estimate from its own rows alone, against its posterior mean.

    A unit on the diagonal kept its own estimate, and one on the level line took the population's.
    This needs the data's rows, which a loaded fit does not have.
    """
    names, posterior = chosen(terms, fit.terms), fit.posterior
    if not fit.latent:
        raise ValueError("A density's points are observed, so nothing shrinks. Try plot_density().")
    if posterior.population.pooled:
        raise ValueError("A pooled model has no coefficients by unit, so nothing shrinks.")
    if fit.study is None:
        raise ValueError(
            "The shrinkage plot needs each unit's own rows, and a saved fit does not hold them. "
            "Draw it from the fit before saving, or fit the data again with the same seed."
        )
    arrays = posterior.draws.arrays
    start = arrays["coefficients"].mean(axis=0, dtype=np.float64)
    typical = {name: x.mean(axis=0) for name, x in posterior.draws.parameters.items()}
    modes, errors = own_estimates(fit.study.likelihood, start, typical)
    own, centres = posterior.scale.to_user(modes.T), fit.coefficients()["mean"]
    figure, grid = panels(names, height=2.6)
    for axes, name in zip(grid, names, strict=True):
        term = list(fit.terms).index(name)
        vague = errors[term] > _UNDETERMINED * POOLED_SD
        draw_shrinkage(axes, own[:, term], posterior.unit_means[:, term], centres[name], vague)
    return finished(figure, x="Estimate from the unit's own rows", y="Posterior mean", columns=4)


def draw_shrinkage(
    axes: Axes, own: Floats, shrunken: Floats, centre: float, vague: np.ndarray | None = None
) -> None:
    """Scatter (n,) estimates around the lines of no shrinkage and of complete shrinkage."""
    vague = np.zeros(len(own), dtype=bool) if vague is None else vague
    size, alpha = np.clip(400 / np.sqrt(len(own)), 3, 22), np.clip(300 / len(own), 0.25, 0.75)
    for which, ink, label in ((~vague, BLUE, "Units"), (vague, GREY, "Too few rows to tell")):
        if which.any():
            axes.scatter(own[which], shrunken[which], s=size, c=ink, alpha=alpha, lw=0, label=label)
    axes.axhline(centre, color=GREY, lw=1, label="Population mean")
    axes.axline((centre, centre), slope=1, color=RED, ls="--", lw=1.1, label="No shrinkage")


def own_estimates(
    likelihood: Likelihood, start: Floats, parameters: Parameters
) -> tuple[Floats, Floats]:
    """Each unit's standardised mode and its standard errors, both (p, n), from a (p, n) start.

    The prior is the vague one of a pooled model. It leaves a well-determined maximum likelihood
    estimate where it is, and keeps finite those of units with few or separated rows.
    """
    precision, modes = POOLED_SD**-2, start.astype(np.float64)

    def evaluate(values: Floats) -> tuple[Floats, Floats]:
        heights, gradient = likelihood.evaluate(values, parameters)
        return heights - precision * (values**2).sum(axis=0) / 2, gradient - precision * values

    with one_thread(), np.errstate(all="ignore"):
        for _ in range(_NEWTON_STEPS):
            heights, gradient = evaluate(modes)
            information = expand(curvature(likelihood, modes, parameters)).transpose(2, 0, 1)
            covariances = np.linalg.inv(information + precision * np.eye(len(modes)))
            steps = np.einsum("nab,bn->an", covariances, gradient, order="C")
            moving = (steps * gradient).sum(axis=0) > 2 * _TOLERANCE
            if not moving.any():
                modes += steps
                break
            for _ in range(_HALVINGS):
                better = evaluate(modes + steps)[0] >= heights
                if better[moving].all():
                    break
                steps[:, ~better] /= 2
            modes[:, better] += steps[:, better]
    return modes, np.sqrt(covariances.diagonal(axis1=1, axis2=2)).T
