"""What a funnel's report leads with: the funnel, what goes with moving, and the expected wins."""

import warnings
from copy import copy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pybnp.core.errors import DataError
from pybnp.core.labels import Noun
from pybnp.core.wording import number, percent
from pybnp.families.funnel.activities import ASSOCIATION
from pybnp.families.funnel.tables.leads import LeadTable
from pybnp.plots import Figure
from pybnp.plots.figures import BLUE, INK, PALE, colour, finished, new_figure, quiet, short
from pybnp.plots.intervals import plot_intervals
from pybnp.reports.blocks import (
    Block,
    Options,
    Section,
    Text,
    estimates,
    picture,
    table,
    within,
)
from pybnp.reports.vocabulary import Vocabulary, capital

if TYPE_CHECKING:
    from pybnp.families.funnel.fit import FunnelFit

# Averages over leads are taken on a sample of about this many rows, which keeps a report quick.
_FUNNEL_ROWS = 3000
_MOST_BARS = 8  # in a stage
_TIMES = ((1.0, "days"), (1 / 24, "hours"), (1 / 1440, "minutes"), (1 / 86_400, "seconds"))


@dataclass(frozen=True)
class _Leads:
    """What the fit's methods read of its study."""

    table: LeadTable
    arguments: dict[str, Any]


def sections(fit: "FunnelFit", options: Options) -> list[Section]:
    """The three sections or, without the leads, the coefficients behind them."""
    if options.leads is not None:
        fit, leads, cells = fit._leads(options.leads, None, options.value)
        return _sections(_holding(fit, leads, cells.frame), options)
    why = "a saved fit does not hold the leads"
    if fit.study is not None:
        try:
            return _sections(fit, options)
        except (OSError, DataError):  # The error would name a file or a lead.
            if options.value is not None:
                raise
            why = "the leads could not be read again"
    text = (
        f"The funnel, what goes with moving and the expected wins need the leads, and {why}. "
        "Pass them to the report as leads= to see those. The table shows the coefficients instead."
    )
    frame = fit.stage_coefficients()
    moves, time = (
        pd.DataFrame(frame.xs(part, level="part")) for part in frame.index.unique("part")
    )
    columns = {"Ever moving on": estimates(moves), "Time to move": estimates(time)}
    note = "A helpful activity is positive for moving on, and negative for time."
    blocks: list[Block] = [Text(text), table("Coefficients by stage", moves.index, columns, note)]
    return [Section("Stages and activities", [*blocks, Text(ASSOCIATION, caution=True)])]


def lead_noun(fit: "FunnelFit", say: Vocabulary) -> Noun:
    return say.labels.noun(fit.layout.columns.lead, "lead")


def day(fit: "FunnelFit") -> str:
    """The fit's date, without its time."""
    as_of = fit.layout.as_of
    return as_of[:10] if isinstance(as_of, str) else f"day {as_of:g}"


def _sections(fit: "FunnelFit", options: Options) -> list[Section]:
    say, (sample, note) = options.say, _with_fewer_leads(fit)
    lead = lead_noun(fit, say)
    return [
        _funnel(fit.study.table, sample.stages(), note, lead, say),
        _moving(sample, note, lead, say),
        _wins(fit, options.value, lead, say),
    ]


def _funnel(
    leads: LeadTable, stages: pd.DataFrame, note: str, lead: Noun, say: Vocabulary
) -> Section:
    share, days = (
        pd.DataFrame(stages.xs(name, level="quantity")) for name in ("share", "median_days")
    )
    ways = {"Moved on": leads.moved, "Open": leads.is_open, "Lost": leads.lost}
    counts = pd.DataFrame(ways).groupby(leads.row_stage).sum().set_axis(share.index)
    entered = counts.sum(axis=1)
    columns: dict[str, Any] = {"Entered": [f"{n:,}" for n in entered]}
    columns |= {name: [f"{n:,}" for n in counts[name]] for name in ways}
    columns["Ever move on"] = estimates(share, percent)
    columns["Typical time to move"] = [_time(days.iloc[[at]]) for at in range(len(days))]
    note = f"The counts are as they stand. The last two columns allow for those still open. {note}"
    if leads.timeline.back.any():
        note += f" {capital(lead.many)} that went back a stage count as lost there."
    drawn = picture(_plot_funnel(counts, say), f"The {lead.many} that entered each stage.")
    worst: Any = share["mean"].idxmin()
    finding = (
        f"Of the {lead.many} that reach {say(worst)}, {within(share.loc[worst], percent)} ever "
        f"move on{', the fewest of any stage' * (len(share) > 1)}."
    )
    return Section("The funnel", [drawn, table("Stages", share.index, columns, note)], [finding])


def _time(days: pd.DataFrame) -> Any:
    """A row's estimate in days or, for less than one, in the unit that suits it."""
    size, name = next((own for own in _TIMES if days["mean"].iloc[0] >= own[0]), _TIMES[-1])
    (cell,) = estimates(
        days / size, lambda x: number(x, 10 if days["mean"].iloc[0] < 10 * size else 100)
    )
    return cell._replace(value=f"{cell.value} {name}")


def _plot_funnel(counts: pd.DataFrame, say: Vocabulary) -> Figure:
    figure = new_figure(7.5, 0.75 + 0.42 * len(counts))
    axes, places, before = figure.subplots(), np.arange(len(counts)), np.zeros(len(counts))
    for name, ink in zip(counts, (BLUE, colour(2), PALE), strict=True):
        axes.barh(places, counts[name], 0.7, left=before, color=ink, label=name)
        before = before + counts[name].to_numpy()
    for place, total in zip(places, before, strict=True):
        axes.text(total, place, f"  {total:,.0f}", va="center", size=9, color=INK)
    quiet(axes, keep=())
    axes.grid(False)
    axes.set_yticks(places, [short(say(name)) for name in counts.index])
    axes.tick_params(length=0, labelsize=9.5)
    axes.set(xticks=[], xlim=(0, 1.12 * before.max()), ylim=(len(counts) - 0.5, -0.5))
    return finished(figure)


def _moving(fit: "FunnelFit", note: str, lead: Noun, say: Vocabulary) -> Section:
    tables, parts, leads = list[Block](), {}, fit.study.table
    head = "Chance of moving on, in points"
    if fit.layout.coding.columns:
        chance, saved = _in_words(fit.moving_on(), say), fit.moving_faster()
        saved = _in_words(saved, say).reindex(chance.index)
        columns = {head: estimates(chance, _points), "Days saved": estimates(saved)}
        text = (
            f"What goes with each change at the entry, for the stage's average {lead.one}. {note}"
        )
        tables.append(table("Activities", chance.index, columns, text, folded=True))
        parts["before entering"] = chance
    waiting = leads.row_stage[leads.is_open & (leads.age > 0)]
    if fit.landmarks is not None and fit.landmarks.fitted[waiting].any():
        chance = _in_words(fit.moving_on(since_entry=True), say)
        text = f"What goes with one more of each, for the stage's average open {lead.one}. {note}"
        title = "Activity since entering the stage"
        tables.append(
            table(title, chance.index, {head: estimates(chance, _points)}, text, folded=True)
        )
        parts["since entering"] = chance
    if not tables:
        return Section("What goes with moving", [])
    both = pd.concat(parts.values())
    clear = both[both["lower"] * both["upper"] > 0].sort_values("mean", ascending=False)
    blocks: list[Block] = [Text(ASSOCIATION, caution=True)]
    if clear.empty:
        return Section(
            "What goes with moving", blocks + tables, ["Nothing clearly goes with moving on."]
        )
    groups = {}
    for stage in map(say, leads.stages):
        if len(own := clear[clear.index.isin([stage], level=0)].droplevel(0)):
            groups[stage] = own.iloc[
                np.sort(np.argsort(-own["mean"].abs().to_numpy())[:_MOST_BARS])
            ]
            groups[stage][["mean", "lower", "upper"]] *= 100
    caption = (
        f"The largest differences whose direction is settled, up to {_MOST_BARS} for a stage. An "
        "activity counts before the entry to the stage, unless it says otherwise."
    )
    drawn = plot_intervals(groups, head, lambda x: number(x, 10))
    # The lower end favours what is both large and well measured.
    at = int(clear["lower"].argmax())
    (stage, change), row = clear.index[at], clear.iloc[at]
    finding = (
        f'In {stage}, "{change}" goes with a chance of moving on that is {within(row, _points)} '
        "points higher. That is the clearest sign, and it need not be a cause."
    )
    blocks.append(picture(drawn, caption))
    return Section("What goes with moving", blocks + tables, [finding] * bool(row["mean"] > 0))


def _in_words(frame: pd.DataFrame, say: Vocabulary) -> pd.DataFrame:
    """Indexed by stage and change, such as "calls +1" or "rank: senior against junior"."""

    def change(activity: str, step: str) -> str:
        if step.startswith("+") and " against " not in step:
            return f"{say(activity)} {step}"
        levels = ["Yes", "No"] if step == "1 against 0" else step.split(" against ", 1)
        return f"{say(activity)}: {' vs '.join(map(say, levels))}"

    pairs = [(say(stage), change(activity, step)) for stage, activity, step in frame.index]
    index = pd.MultiIndex.from_tuples(pairs, names=["stage", "change"])
    return frame[["mean", "lower", "upper"]].set_axis(index)


def _points(chance: float) -> str:
    return number(100 * chance, 10)


def _wins(fit: "FunnelFit", value: str | None, lead: Noun, say: Vocabulary) -> Section:
    leads = fit.study.table
    if (leads.moved | leads.lost).all():
        return Section("Expected wins", [])
    whole = "{:,.0f}".format
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        wins = fit.expected_wins()
        worth = None if value is None else fit.expected_wins(value=value)
    columns: dict[str, Any] = {
        f"Open {lead.many}": [f"{count:,}" for count in wins["open"]],
        "Average chance": [percent(own) for own in wins["mean"] / wins["open"]],
        "Expected wins": estimates(wins, whole),
    }
    finding = (
        f"Of the {lead.counted(int(wins['open'].iloc[-1]))} still open, expect "
        f"{within(wins.iloc[-1], whole)} to be won"
    )
    if worth is not None:
        columns[f"Expected {say(value)}"] = estimates(worth, whole)
        finding += f", with a total {say(value)} of {within(worth.iloc[-1], whole)}"
    text = (
        f"These are the {lead.many} that are open on {day(fit)}, and "
        "how many will reach the end of the funnel, however long it takes. The intervals allow "
        f"for each {lead.one}'s luck, but not for a change in how the funnel works."
    )
    return Section(
        "Expected wins", [Text(text), table("By stage", wins.index, columns)], [f"{finding}."]
    )


def _holding(fit: "FunnelFit", leads: LeadTable, data: Any) -> "FunnelFit":
    other = copy(fit)
    other.study = _Leads(replace(leads, notes=()), {"data": data})
    return other


def _with_fewer_leads(fit: "FunnelFit") -> tuple["FunnelFit", str]:
    """The fit with a random sample of each large stage's rows, and a note that says so."""
    leads = fit.study.table
    if len(leads.row_stage) <= _FUNNEL_ROWS:
        return fit, ""
    chances = _FUNNEL_ROWS / len(leads.stages) / np.bincount(leads.row_stage)[leads.row_stage]
    kept = np.random.default_rng(fit.posterior.seed).random(len(chances)) < chances
    # Activity since the entry is averaged over open leads, who may be few.
    waiting = leads.is_open
    for stage in np.setdiff1d(leads.row_stage[waiting], leads.row_stage[waiting & kept]):
        kept[np.flatnonzero(waiting & (leads.row_stage == stage))[0]] = True
    fewer = _holding(fit, leads.take(kept), fit.study.arguments["data"])
    return fewer, f"The averages use a random {kept.sum():,} of the {len(kept):,} rows."
