"""Choice-based conjoint studies, with one normal population of part-worths."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .checks import check_counts
from .population import numbered
from .simulation import Simulation, Truth

_MEAN_SD = 0.5


def conjoint_study(
    n_units: int = 600,
    n_tasks: int = 12,
    n_alternatives: int = 4,
    levels: Sequence[int] = (5,) * 6,
    *,
    means: ArrayLike | None = None,
    covariance: ArrayLike = 0.36,
    seed: int | None = None,
) -> Simulation[Truth]:
    """Simulate logit choices between concepts whose levels are drawn at random.

    ``levels`` counts each attribute's. The part-worths of all levels, attribute by attribute, are
    normal over respondents. Their ``means`` are drawn from Normal(0, 0.5²) unless given, and
    ``covariance`` is one variance, one for each level, or a matrix. The columns are respondent,
    task, concept, the attributes a1, a2, ... with levels L01, L02, ..., and chosen. The truth
    compares each level with its attribute's first, as a fit's terms do.
    """
    check_counts(n_units=n_units, n_tasks=n_tasks, attributes=len(levels))
    check_counts(2, n_alternatives=n_alternatives, levels=min(levels))
    rng, total = np.random.default_rng(seed), sum(levels)
    centre = rng.normal(0, _MEAN_SD, total) if means is None else np.asarray(means, dtype=float)
    matrix = np.asarray(covariance, dtype=float)
    matrix = matrix if matrix.ndim == 2 else np.diag(np.broadcast_to(matrix, total))
    worths = rng.multivariate_normal(centre, matrix, n_units, check_valid="raise")

    firsts = np.cumsum([0, *levels[:-1]])
    shown = rng.integers(levels, size=(n_units, n_tasks, n_alternatives, len(levels)))
    utility = worths[np.arange(n_units)[:, None, None, None], firsts + shown].sum(axis=3)
    best = (utility + rng.gumbel(size=utility.shape)).argmax(axis=2)
    ids = numbered(n_units, "respondent")
    rows = [ids, numbered(n_tasks, "task"), numbered(n_alternatives, "concept")]
    data = pd.MultiIndex.from_product(rows).to_frame(index=False)
    names = np.array([f"L{level:02d}" for level in range(1, max(levels) + 1)])
    attributes = [f"a{number}" for number in range(1, len(levels) + 1)]
    data[attributes] = names[shown].reshape(len(data), -1)
    data["chosen"] = (best[..., None] == np.arange(n_alternatives)).ravel().astype(np.int64)

    each = np.eye(total)
    contrasts = pd.DataFrame(
        {
            f"{attribute}[T.{names[level]}]": each[first + level] - each[first]
            for attribute, first, count in zip(attributes, firsts, levels, strict=True)
            for level in range(1, count)
        }
    ).rename_axis(columns="term")
    segment, to_terms = numbered(1, "segment"), contrasts.to_numpy()
    spreads = np.sqrt(np.diag(to_terms.T @ matrix @ to_terms))
    truth = Truth(
        shares=pd.Series(1.0, segment, name="share"),
        segment_coefficients=pd.DataFrame([centre @ to_terms], segment, contrasts.columns),
        segment_spread=pd.DataFrame([spreads], segment, contrasts.columns),
        unit_coefficients=pd.DataFrame(worths @ to_terms, ids, contrasts.columns),
        memberships=pd.Series(1, ids, name="segment"),
    )
    formula = "chosen ~ " + " + ".join(attributes)
    arguments = {"formula": formula, "unit": ids.name, "task": "task", "alternative": "concept"}
    return Simulation(data, truth, arguments)
