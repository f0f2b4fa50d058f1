"""Sales funnels: raw CRM logs, with the table that preparing them should give."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from .checks import check_counts, check_positive
from .crm_population import (
    ACTIVITIES,
    ACTIVITY_AT_CONTACT,
    COEFFICIENTS,
    END,
    FUNNEL_MARKET_TYPES,
    PARTS,
    STAGES,
    TERMS,
)
from .population import Population, numbered
from .simulation import Simulation, Truth
from .units import apportion, draw_units

Floats = NDArray[np.float64]

_START = pd.Timestamp("2022-01-01")
_SECONDS_A_DAY = 86_400
_LEADS_PER_FIRM = 13.5
_DAYS_BEFORE_CONTACT = 180
_MEDIAN_DAYS_TO_LOSS = 60
_REPEATED_SHARE = 0.02
_COLUMNS = {name: name for name in ("lead", "stage", "entered", "exited", "status")}


@dataclass(frozen=True, eq=False)
class FunnelTruth(Truth):
    """Adds ``stage_sigma``: by stage, the standard deviation of the log of the days to move."""

    stage_sigma: pd.Series = field(kw_only=True)


@dataclass(frozen=True)
class SimpleFunnelTruth:
    """The share of leads that ever move, their median days, and the SD of their log days."""

    share: float
    median_days: float
    sigma: float


@dataclass(frozen=True, eq=False)
class CrmLogs(Simulation[FunnelTruth]):
    """What a CRM would export. ``data`` is the true table, one row per lead and stage entered.

    Attributes
    ----------
    activities : lead, time, activity.
    activity_files : the same log as two exports that overlap.
    stage_log : lead, stage, time, with some rows repeated. The stage may be "lost".
    stage_dates : lead, a date column for each stage, and lost.
    leads : lead, firm, any market and covariates, rank, price, with some rows repeated.
    order : the stages, the end included.
    as_of : the last moment that the logs cover.
    """

    activities: pd.DataFrame
    activity_files: list[pd.DataFrame]
    stage_log: pd.DataFrame
    stage_dates: pd.DataFrame
    leads: pd.DataFrame
    order: list[str]
    as_of: pd.Timestamp


def crm_logs(
    n_firms: int = 2000,
    n_leads: int | None = None,
    n_markets: int | None = None,
    population: Population | None = None,
    lost_share: float = 0.3,
    days: int = 1095,
    sigma: Sequence[float] = (0.6, 0.6, 0.5),
    *,
    whole_dates: bool = False,
    seed: int | None = None,
) -> CrmLogs:
    """Simulate leads that are first contacted evenly over ``days`` days, in three stages.

    In each stage a lead ever moves with chance Phi(x'b), after exp(Normal(x'g, sigma)) days.
    x holds 1, the activity counts before the stage, rank and price; b and g are its firm's. Of the
    leads that never move, ``lost_share`` are marked lost in time. The population is
    ``FUNNEL_MARKET_TYPES`` unless one is given. Stamps are to the second, or ``whole_dates``.
    """
    check_counts(n_firms=n_firms, days=days)
    n_leads = round(_LEADS_PER_FIRM * n_firms) if n_leads is None else n_leads
    check_counts(n_firms, n_leads=n_leads)
    _check_shares(lost_share=lost_share)
    if np.shape(sigma) != (len(STAGES),):
        raise ValueError(f"sigma must be one number for each of {STAGES}; got {sigma!r}.")
    check_positive(sigma=min(sigma))
    population = population or FUNNEL_MARKET_TYPES
    if odd := sorted(set(population.terms) ^ set(COEFFICIENTS)):
        raise ValueError(f"population must have the terms of FUNNEL_MARKET_TYPES; see {odd[:3]}.")
    if n_markets is not None:
        population = replace(population, n_markets=n_markets)

    rng = np.random.default_rng(seed)
    firms = draw_units(population, numbered(n_firms, "firm"), rng)
    sizes = 1 + apportion(n_leads - n_firms, rng.lognormal(0.0, 0.7, n_firms))
    owners = rng.permutation(np.repeat(np.arange(n_firms), sizes))
    leads = firms.rows(owners).assign(
        rank=rng.integers(1, 6, n_leads), price=rng.lognormal(0.0, 0.4, n_leads).round(2)
    )
    leads.insert(0, "lead", numbered(n_leads, "lead"))
    by_name = firms.truth.unit_coefficients[COEFFICIENTS].to_numpy()
    coefficients = by_name.reshape(n_firms, len(STAGES), len(PARTS), len(TERMS))

    def stamp(day: Floats) -> NDArray[np.datetime64]:
        return _stamp(np.where(day < days, day, np.nan), whole_dates)

    entered = rng.uniform(0, days, n_leads)
    actor, kind, acted = _draw_activities(entered - _DAYS_BEFORE_CONTACT, days, rng)
    acted_at = stamp(acted)
    rows, dates = [], {"lead": leads["lead"].to_numpy(), STAGES[0]: stamp(entered)}
    lost = np.full(n_leads, np.nan)
    for at, (stage, following) in enumerate(zip(STAGES, (*STAGES[1:], END), strict=True)):
        counts = np.zeros((n_leads, len(ACTIVITIES)), dtype=np.int64)
        earlier = acted_at < dates[stage][actor]
        np.add.at(counts, (actor[earlier], kind[earlier]), 1)
        design = np.column_stack([np.ones(n_leads), counts, leads[["rank", "price"]]])
        probit, log_days = np.einsum("lt,lpt->pl", design, coefficients[owners, at])
        moved_on, lost_on = _draw_exits(
            entered, stats.norm.cdf(probit), log_days, sigma[at], lost_share, days, rng
        )
        table = leads.assign(
            stage=pd.Categorical.from_codes(np.full(n_leads, at), pd.Index(STAGES), ordered=True),
            entered=dates[stage],
            exited=stamp(np.fmin(moved_on, lost_on)),
            status=_status(moved_on, lost_on),
            **dict(zip(ACTIVITIES, counts.T, strict=True)),
        )
        rows.append(table[~np.isnan(entered)])
        entered, lost, dates[following] = moved_on, np.fmin(lost, lost_on), stamp(moved_on)

    as_of = pd.Timestamp(stamp(np.array([days - 0.5 / _SECONDS_A_DAY]))[0])
    fitted = firms.simulation(
        [pd.concat(rows).sort_values(["lead", "stage"], ignore_index=True)],
        formula="~ " + " + ".join(TERMS[1:]),
        unit="firm",
        as_of=as_of,
        **_COLUMNS,
    )
    stage_dates = pd.DataFrame({**dates, "lost": stamp(lost)})
    stage_log = stage_dates.melt("lead", var_name="stage", value_name="time").dropna()
    activities = pd.DataFrame(
        {"lead": actor + 1, "time": acted_at, "activity": np.array(ACTIVITIES, dtype=object)[kind]}
    ).sort_values("time", kind="stable", ignore_index=True)
    day = (activities["time"] - _START).dt.days
    stage_sigma = pd.Series(sigma, index=pd.Index(STAGES, name="stage"), name="sigma")
    return CrmLogs(
        data=fitted.data,
        truth=FunnelTruth(**vars(firms.truth), stage_sigma=stage_sigma),
        arguments=fitted.arguments,
        activities=activities,
        activity_files=[activities[day < 0.6 * days], activities[day >= 0.5 * days]],
        stage_log=_with_repeats(stage_log, "time", rng),
        stage_dates=stage_dates,
        leads=_with_repeats(leads, "lead", rng),
        order=[*STAGES, END],
        as_of=as_of,
    )


def simple_funnel(
    n_leads: int = 20_000,
    share: float = 0.5,
    median_days: float = 60.0,
    sigma: float = 0.8,
    follow_up: float = 240.0,
    lost_share: float = 0.0,
    *,
    seed: int | None = None,
) -> Simulation[SimpleFunnelTruth]:
    """Simulate one stage without covariates, in which ``share`` of the leads ever move.

    Leads enter evenly over ``follow_up`` days, so many that will move are still open at the end.
    Times are plain numbers of days.
    """
    check_counts(n_leads=n_leads)
    check_positive(median_days=median_days, sigma=sigma, follow_up=follow_up)
    _check_shares(share=share, lost_share=lost_share)
    rng = np.random.default_rng(seed)
    entered = rng.uniform(0, follow_up, n_leads)
    moved_on, lost_on = _draw_exits(
        entered, share, np.log(median_days), sigma, lost_share, follow_up, rng
    )
    data = pd.DataFrame({"lead": numbered(n_leads, "lead")}).assign(
        stage=STAGES[0],
        entered=entered,
        exited=np.fmin(moved_on, lost_on),
        status=_status(moved_on, lost_on),
    )
    arguments: dict[str, Any] = {"formula": "~ 1", "unit": None, "as_of": follow_up, **_COLUMNS}
    return Simulation(data, SimpleFunnelTruth(share, median_days, sigma), arguments)


def _check_shares(**shares: float) -> None:
    for name, share in shares.items():
        if not 0 <= share <= 1:
            raise ValueError(f"{name} must be between 0 and 1; got {share!r}.")


def _draw_activities(
    start: Floats, end: float, rng: np.random.Generator
) -> tuple[NDArray[np.int64], NDArray[np.int64], Floats]:
    """Return each activity's lead, kind and day. A lead keeps its own rates whatever its stage."""
    keenness = rng.gamma(4.0, 1 / 4.0, (len(start), len(ACTIVITIES)))
    counts = rng.poisson(
        keenness * np.outer(end - start, ACTIVITY_AT_CONTACT / _DAYS_BEFORE_CONTACT)
    )
    actor, kind = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), len(ACTIVITIES))
    return actor, kind, rng.uniform(start[actor], end)


def _draw_exits(
    entered: Floats,
    chance: Floats | float,
    log_days: Floats | float,
    sigma: float,
    lost_share: float,
    end: float,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Return the day each lead moves and the day it is marked lost; NaN unless before ``end``."""
    size = len(entered)
    moves = rng.random(size) < chance
    marked = ~moves & (rng.random(size) < lost_share)
    moved_on = entered + rng.lognormal(log_days, sigma, size)
    lost_on = entered + rng.lognormal(np.log(_MEDIAN_DAYS_TO_LOSS), 0.8, size)
    return (
        np.where(moves & (moved_on < end), moved_on, np.nan),
        np.where(marked & (lost_on < end), lost_on, np.nan),
    )


def _status(moved_on: Floats, lost_on: Floats) -> NDArray[np.str_]:
    return np.select([~np.isnan(moved_on), ~np.isnan(lost_on)], ["moved", "lost"], "open")


def _stamp(day: Floats, whole_dates: bool) -> NDArray[np.datetime64]:
    if whole_dates:
        seconds = np.floor(day) * _SECONDS_A_DAY
    else:
        seconds = np.floor(day * _SECONDS_A_DAY)
        # A stamp at midnight could not be told from a date.
        seconds += seconds % _SECONDS_A_DAY == 0
    return (_START + pd.to_timedelta(seconds, unit="s")).as_unit("us").to_numpy()


def _with_repeats(table: pd.DataFrame, by: str, rng: np.random.Generator) -> pd.DataFrame:
    repeats = table[rng.random(len(table)) < _REPEATED_SHARE]
    return pd.concat([table, repeats]).sort_values(by, kind="stable", ignore_index=True)
