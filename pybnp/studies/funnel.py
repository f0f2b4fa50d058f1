"""Sales funnels, from tables with a row per lead and stage entered."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from pybnp.engines.posterior import Posterior
from pybnp.errors import DataError
from pybnp.funnel.fit import FunnelFit
from pybnp.funnel.forecast import Forecast
from pybnp.likelihoods.funnel import PARTS, Funnel
from pybnp.model.heterogeneity import Covariance, Heterogeneity, Pooled
from pybnp.model.prior import POOLED_SD, Prior
from pybnp.studies.functions import FitFunction
from pybnp.studies.study import Study, default_heterogeneity, market_column, recodes
from pybnp.tables.covariates import UnitCovariates
from pybnp.tables.dates import Moment
from pybnp.tables.ids import keys
from pybnp.tables.leads import LeadTable, prepare_leads
from pybnp.tables.read import Data
from pybnp.tables.separation import separation_notes

DEFAULT_COVARIANCE: Covariance = "diagonal"
# The prior SD of a pooled coefficient, in probits or SDs of time. The usual vague one all but says
# that every lead moves or none does, and short follow-up cannot rule out the first.
_POOLED_SD = 1.5
# Follow-up is short if even the oldest tenth of the leads have had time for under this share of
# their moves.
_ENOUGH_FOLLOW_UP = 0.9
_NOTE_DRAWS = 100


class FunnelStudy(Study[FunnelFit]):
    """Whether follow-up was long enough shows only once the times have been estimated."""

    def result(self, posterior: Posterior) -> FunnelFit:
        notes = (*self.notes, *_follow_up_notes(self.table, posterior))
        return Study.result(replace(self, notes=notes), posterior)


@FitFunction
def fit_funnel(
    data: Data,
    formula: str,
    *,
    unit: str | None = None,
    lead: str = "lead",
    stage: str = "stage",
    entered: str = "entered",
    exited: str = "exited",
    status: str = "status",
    as_of: Moment | None = None,
    hurdle: bool = False,
    dayfirst: bool | None = None,
    timezone: str | None = None,
    heterogeneity: Heterogeneity | None = None,
    unit_covariates: UnitCovariates | None = None,
    prior: Prior | None = None,
) -> Study[FunnelFit]:
    """Fit, for every stage, a probit for ever moving on and a lognormal time to move.

    Args:
        data: A DataFrame or a path, with a row per lead and stage, as from `prepare_funnel`.
        formula: Such as `"~ downloads + rank"`. Each term gets two coefficients in each stage.
        unit: The column of firms. A firm's leads share its coefficients and its one segment.
        lead, stage, entered, exited, status: The other columns. A status is moved, open or lost.
        as_of: The date up to which outcomes count. A frame from `prepare_funnel` brings its own.
        hurdle: Take lost leads as never moving, and times as normal in days. No lead may be open.
        dayfirst, timezone: As for `prepare_funnel`.
        heterogeneity: `DP()` by default, or `Pooled()` without a unit. Covariances are diagonal
            unless stated.
        unit_covariates, prior: As for `fit_choice`.
    """
    if not isinstance(hurdle, bool | np.bool_):
        raise ValueError(f"hurdle must be True or False, not {hurdle!r}.")
    heterogeneity = default_heterogeneity(heterogeneity, unit)
    table = prepare_leads(
        data,
        formula,
        unit=unit,
        lead=lead,
        stage=stage,
        entered=entered,
        exited=exited,
        status=status,
        as_of=extract_date(data, as_of),
        market=market_column(heterogeneity),
        unit_covariates=unit_covariates,
        dayfirst=dayfirst,
        timezone=timezone,
        hurdle=bool(hurdle),
    )
    terms = tuple(":".join(names) for names in product(keys(table.stages), PARTS, table.terms))
    # The default covariance is diagonal in the contrasts, unless the user states a scale.
    contrasts = recodes(heterogeneity) and getattr(prior, "scale", None) is None
    heterogeneity = heterogeneity.with_default_covariance(DEFAULT_COVARIANCE)
    notes = _data_notes(table, _prepared_on(data))
    plain = isinstance(heterogeneity, Pooled) and not table.units.covariate_names
    likelihood = Funnel(table, step=_POOLED_SD / POOLED_SD if plain else 1.0, recodes=contrasts)
    return FunnelStudy(FunnelFit, table, terms, likelihood, heterogeneity, prior, notes)


def extract_date(data: Data, as_of: Moment | None) -> Moment:
    """The date that was given, or else the one that `prepare_funnel` left on its table."""
    found = _prepared_on(data) if as_of is None else as_of
    if found is None:
        raise DataError(
            "Give as_of, the date of the extract: it says how long the open leads have waited."
        )
    return found


def _prepared_on(data: Data) -> str | None:
    return data.attrs.get("as_of") if isinstance(data, pd.DataFrame) else None


def _data_notes(table: LeadTable, prepared_on: str | None) -> tuple[str, ...]:
    notes, layout = [], table.layout
    if prepared_on and layout.clock().dated and layout.days_until(prepared_on) <= -1:
        notes.append(
            f"The table was prepared as of {prepared_on}. Its open leads are taken not to have "
            f"moved up to {layout.as_of}, which it cannot know."
        )
    for at, name in enumerate(keys(table.stages)):
        within = table.row_stage == at
        # A stage where all or none moved has a note of its own.
        if 0 < table.moved[within].mean() < 1:
            side = np.where(table.moved[within], 1.0, -1.0)
            found = separation_notes(table.design[within], side, table.terms)
            notes += [f"Stage {name!r}: {note}" for note in found]
    return tuple(notes)


def _follow_up_notes(table: LeadTable, posterior: Posterior) -> list[str]:
    if table.layout.hurdle:
        return []
    reach = pd.Series(table.age).groupby(table.row_stage).quantile(0.9).to_numpy()
    forecast, draws, shares = Forecast(table, posterior.scale), posterior.draws, []
    for state in (draws[at] for at in range(0, len(draws), -(-len(draws) // _NOTE_DRAWS))):
        curves = forecast.curves((state.coefficients, state.shared))
        moved = np.bincount(table.row_stage, 1 - np.exp(curves.log_waiting(reach[table.row_stage])))
        shares.append(moved / (np.bincount(table.row_stage, curves.chance(0, np.inf)) + 1e-300))
    return [
        f"Follow-up in {name!r} is too short to tell slow from never: nine in ten leads entered it "
        f"within the last {days:.0f} days, and the model expects only {share:.0%} of moves to come "
        "that soon. The chance of ever moving and the time to move are extrapolations. Rely on "
        "chances within a horizon that the data cover."
        for name, days, share in zip(keys(table.stages), reach, np.mean(shares, 0), strict=True)
        if share < _ENOUGH_FOLLOW_UP
    ]
