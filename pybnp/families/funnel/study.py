"""Sales funnels, from tables with a row per lead and stage entered."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pybnp.core.arrays import Ints
from pybnp.core.errors import DataError
from pybnp.families.funnel.fit import FunnelFit
from pybnp.families.funnel.forecast import Forecast
from pybnp.families.funnel.landmark_fit import fit_landmarks
from pybnp.families.funnel.landmarks import LandmarkModel
from pybnp.families.funnel.likelihoods.fixed import FixedScale, with_fixed
from pybnp.families.funnel.likelihoods.forms import with_times
from pybnp.families.funnel.likelihoods.funnel import POOLED_STEP, coefficient_names
from pybnp.families.funnel.tables.leads import LeadLayout, LeadTable, prepare_leads
from pybnp.families.funnel.tables.spells import FunnelColumns
from pybnp.families.funnel.tables.stage_forms import StageForm
from pybnp.families.funnel.tables.timeline import Timeline
from pybnp.fit.base import FIT_FIELDS
from pybnp.fit.common import also_covariates
from pybnp.fit.functions import FitFunction
from pybnp.fit.structure import WithFixed
from pybnp.fit.study import Study, recodes
from pybnp.inference.sampling import Posterior
from pybnp.inference.settings import Engine, Settings
from pybnp.io.dates import Moment
from pybnp.io.ids import keys
from pybnp.io.read import Data
from pybnp.io.values import Stored
from pybnp.population.heterogeneity import Covariance, Pooled
from pybnp.tables.fixed import Fixed, fixed_places
from pybnp.tables.separation import separation_notes

DEFAULT_COVARIANCE: Covariance = "diagonal"
# Follow-up is short if even the oldest tenth of the leads have had time for under this share of
# their moves.
_ENOUGH_FOLLOW_UP = 0.9
_NOTE_DRAWS = 100


class FunnelStudy(Study[FunnelFit]):
    """Two things need the funnel's draws: the landmark model, and the verdict on follow-up."""

    def result(self, posterior: Posterior, settings: Settings | None = None) -> FunnelFit:
        """Without `settings`, as after an exported run, this needs no toolchain."""
        settings = settings or Settings(chains=posterior.n_chains, progress=False)
        engine: Engine = "stan" if settings.engine == "stan" else "gibbs"
        landmarks = fit_landmarks(self.table, posterior, replace(settings, engine=engine))
        notes = (*self.notes, *_follow_up_notes(self.table, posterior))
        fit = replace(self, notes=notes)._fit_of(posterior, landmarks=landmarks)
        fit.study = self
        return fit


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
    structure: WithFixed,
) -> Study[FunnelFit]:
    """Fit, for every stage, a probit for ever moving on, a time to move and a time to loss.

    Covariances are diagonal unless stated. A `fixed` term, which cannot be the intercept, is fixed
    in each stage and both parts. A funnel has no `drift`, and says so if it is given.

    Args:
        data: A DataFrame or a path, with a row per lead and stage, as from `prepare_funnel`.
        formula: Such as `"~ downloads + rank"`. A term gets two coefficients in each stage in
            which it varies, and an activity that it names also counts since the entry.
        unit: The column of firms. A firm's leads share its coefficients and its one segment.
        lead, stage, entered, exited, status: The other columns. A status is moved, open, lost or
            back.
        as_of: The date up to which outcomes count. A table from `prepare_funnel` brings its own.
        hurdle: Take lost leads as never moving, and times as normal in days. No lead may be open.
        dayfirst, timezone: As for `prepare_funnel`.
    """
    if not isinstance(hurdle, bool | np.bool_):
        raise ValueError(f"hurdle must be True or False, not {hurdle!r}.")
    if structure.drift is not None:
        raise ValueError("fit_funnel does not take drift=. Put a trend in the formula instead.")
    heterogeneity = structure.heterogeneity_for(unit)
    table = prepare_leads(
        data,
        formula,
        FunnelColumns(unit, lead, stage, entered, exited, status),
        as_of=as_of,
        dayfirst=dayfirst,
        timezone=timezone,
        hurdle=bool(hurdle),
        **structure.reading,
    )
    forms = tuple(with_times(table, at, form) for at, form in enumerate(table.layout.forms))
    table = replace(table, layout=replace(table.layout, forms=forms))
    # The default covariance is diagonal in the contrasts, unless the user states a scale.
    contrasts = recodes(heterogeneity) and getattr(structure.prior, "scale", None) is None
    heterogeneity = heterogeneity.with_default_covariance(DEFAULT_COVARIANCE)
    plain = isinstance(heterogeneity, Pooled) and not table.units.covariate_names
    places = _fixed_places(table, structure.fixed, plain)
    notes = (*_data_notes(table), *also_covariates([table.terms[at] for at in places], table.units))
    likelihood = with_fixed(table, places, POOLED_STEP if plain else 1.0, contrasts)
    terms = coefficient_names(table.layout)
    if (common := likelihood.scale.common) is not None:
        terms = tuple(terms[at] for at in common.varying)
    return FunnelStudy(FunnelFit, table, terms, likelihood, heterogeneity, structure.prior, notes)


def _fixed_places(table: LeadTable, fixed: Fixed, plain: bool) -> Ints:
    """Where firms are `plain`ly alike, fixing every term changes nothing."""
    places = fixed_places(table.layout.coding, fixed)
    if plain and len(places) == len(table.terms):
        return places[:0]
    if 0 in places:
        raise DataError(
            "A funnel's intercepts cannot be fixed. Leave 'Intercept' out of fixed=, or fit "
            "heterogeneity=Pooled() without fixed=, in which firms share every coefficient."
        )
    return places


def _data_notes(table: LeadTable) -> tuple[str, ...]:
    notes = []
    for at, (name, form) in enumerate(zip(keys(table.stages), table.layout.forms, strict=True)):
        within = table.row_stage == at
        if (within & table.lost).any() and not (form.hazard_starts or table.layout.hurdle):
            notes.append(
                f"Most losses in {name!r} have no date, so the time to loss is not modelled there, "
                "and open leads' chances are too low. Give the date on which each lead was lost."
            )
        # A stage where all or none moved has a note of its own.
        if 0 < table.moved[within].mean() < 1:
            side = np.where(table.moved[within], 1.0, -1.0)
            terms = tuple(table.terms[term] for term in form.terms)
            found = separation_notes(table.design[np.ix_(within, form.terms)], side, terms)
            notes += [f"Stage {name!r}: {note}" for note in found]
    return tuple(notes)


def _follow_up_notes(table: LeadTable, posterior: Posterior) -> list[str]:
    if table.layout.hurdle:
        return []
    reach = pd.Series(table.age).groupby(table.row_stage).quantile(0.9).to_numpy()
    forecast, draws, shares = Forecast(table, posterior.scale), posterior.draws, []
    for state in (draws[at] for at in range(0, len(draws), -(-len(draws) // _NOTE_DRAWS))):
        curves = forecast.curves((state.coefficients, state.parameters))
        moved = np.bincount(table.row_stage, curves.chance(0, reach[table.row_stage]))
        shares.append(moved / (np.bincount(table.row_stage, curves.chance(0, np.inf)) + 1e-300))
    return [
        f"Follow-up in {name!r} is too short to tell slow from never: nine in ten leads entered it "
        f"within the last {days:.0f} days, and the model expects only {share:.0%} of moves to come "
        "that soon. The chance of ever moving and the time to move are extrapolations. Rely on "
        "chances within a horizon that the data cover."
        for name, days, share in zip(keys(table.stages), reach, np.mean(shares, 0), strict=True)
        if share < _ENOUGH_FOLLOW_UP
    ]


STORED = {
    "funnel fit": Stored(FunnelFit, f"{FIT_FIELDS} landmarks days_later"),
    "lead layout": Stored(
        LeadLayout,
        "columns stages coding units as_of resolution dayfirst timezone hurdle forms activities "
        "typical",
    ),
    "funnel scale": Stored(
        FixedScale, "offset matrix signs outcome attribute sigma_floor common of_all"
    ),
    "funnel columns": Stored(FunnelColumns, "unit lead stage entered exited status"),
    "stage form": Stored(StageForm, "terms quick rounding knots hazard_starts forward backward"),
    "landmark model": Stored(
        LandmarkModel, "fitted typical_age limits coefficients spreads to_come failures"
    ),
}
EXPORTED = (FunnelStudy, LeadTable, Timeline)
