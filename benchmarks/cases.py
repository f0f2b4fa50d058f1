"""The benchmark's data sets and models, each with the peer that fits the same thing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from peers import peer_table

import pybnp as bnp


@dataclass(frozen=True)
class Case:
    function: Any
    data: pd.DataFrame
    held: pd.Series
    arguments: dict[str, Any]
    peer: str
    peer_sweeps: int
    longer: int = 1
    """Draws that take a fraction of a millisecond are run this many times longer."""

    def peer_order(self) -> np.ndarray:
        """What puts the peer's held-out scores in the order of the data's rows."""
        table = self.function.study(self.data, **self.arguments).table
        rows = table.source_row[getattr(table, "chosen", slice(None))]
        return np.argsort(rows[self.held.to_numpy()[rows]])

    def peer_table(self) -> pd.DataFrame:
        table = self.function.study(self.data, **self.arguments).table
        held = self.held.to_numpy()[table.source_row]
        if self.function is bnp.fit_density:
            return peer_table(table.values, held)
        if self.function is not bnp.fit_choice:
            return peer_table(table.design, held, table.row_unit + 1, y=table.outcome)
        task = np.repeat(np.arange(len(table.chosen)), np.diff(table.task_start))
        chosen = np.isin(np.arange(len(task)), table.chosen).astype(int)
        return peer_table(table.design, held, table.task_unit[task] + 1, task, chosen)


def _choice(data: pd.DataFrame, arguments: dict[str, Any], mixture: bool) -> Case:
    """The last quarter of each unit's tasks is held out."""
    unit = data[arguments["unit"]]
    turn = data[arguments["task"]].groupby(unit).rank(method="dense")
    count = turn.groupby(unit).transform("max")
    arguments = arguments | {"heterogeneity": bnp.DP() if mixture else bnp.Normal()}
    peer = "rhierMnlDP" if mixture else "rhierMnlRwMixture"
    return Case(bnp.fit_choice, data, turn > count - count // 4, arguments, peer, 5000)


def _public_choice(name: str, mixture: bool, folder: Path, within: str = "choice") -> Case:
    formula, unit, task, alternative = {
        "camera": (
            "choice ~ canon + sony + nikon + panasonic + pixels + zoom + video + swivel + wifi"
            " + price",
            *("id", "task", "alt"),
        ),
        "margarine": ("chosen ~ item + price", "household", "trip", "item"),
        "electricity": ("choice ~ pf + cl + loc + wk + tod + seas", "id", "chid", "alt"),
        "yogurt": ("choice ~ brand + price + feat", "id", "obsID", "alt"),
        "soda": ("chosen ~ brand + price + display + feature", "household", "trip", "brand"),
    }[name]
    arguments = {"formula": formula, "unit": unit, "task": task, "alternative": alternative}
    return _choice(pd.read_csv(folder / within / f"{name}.csv"), arguments, mixture)


def _simulated_choice(generate: Callable[..., Any], folder: Path) -> Case:
    simulation = generate(seed=11)
    return _choice(simulation.data, simulation.arguments, mixture=True)


def _normal_panel(folder: Path) -> Case:
    simulation = bnp.data_gen.choice_panel(population=bnp.data_gen.ONE_NORMAL, seed=11)
    return _choice(simulation.data, simulation.arguments, mixture=False)


def _market_types(folder: Path) -> Case:
    """The README's example. No peer fits it."""
    simulation = bnp.data_gen.choice_panel(720, population=bnp.data_gen.THREE_MARKET_TYPES, seed=1)
    case = _choice(simulation.data, simulation.arguments, mixture=True)
    return replace(
        case, arguments=case.arguments | {"heterogeneity": bnp.HDP("market", types=True)}
    )


def _cheese(folder: Path) -> Case:
    panel = partial(bnp.data_gen.cheese_panel, 1000, purchases=13)
    return replace(_simulated_choice(panel, folder), peer_sweeps=2500)


def _thesis_density(folder: Path) -> Case:
    data = bnp.data_gen.thesis_density(2000, seed=11).data
    held = pd.Series(data.index >= 1000)
    return Case(bnp.fit_density, data, held, {"columns": "x"}, "rDPGibbs", 4000, longer=2)


def _computers(mixture: bool, folder: Path) -> Case:
    data = pd.read_csv(folder / "regression/lenk_computers.csv")
    arguments = {
        "formula": "like ~ " + " + ".join(data.loc[:, "hotline":"price"]),
        "unit": "subject",
        "heterogeneity": bnp.FiniteMixture(3) if mixture else bnp.Normal(),
    }
    peer = "rhierLinearMixture" if mixture else "rhierLinearModel"
    return Case(bnp.fit_regression, data, data["holdout"] == 1, arguments, peer, 4000, longer=3)


def _detailing(folder: Path) -> Case:
    data = pd.read_csv(folder / "panels/detailing/detailing.csv")
    arguments = {
        "formula": "scripts ~ detailing + log(lagged_scripts + 1)",
        "unit": "id",
        "heterogeneity": bnp.Normal(),
    }
    return Case(bnp.fit_counts, data, data["month"] > 18, arguments, "rhierNegbinRw", 4000)


def _mroz(tobit: bool, folder: Path) -> Case:
    data = pd.read_csv(folder / "regression/mroz.csv").eval(
        "nwifeinc = (fincome - hours * wage) / 1000"
    )
    terms = "nwifeinc + education + experience + I(experience**2) + age + youngkids + oldkids"
    outcome, function = ("hours", bnp.fit_tobit) if tobit else ("participation", bnp.fit_probit)
    arguments, peer = {"formula": f"{outcome} ~ {terms}"}, "MCMCtobit" if tobit else "MCMCprobit"
    return Case(function, data, pd.Series(False, data.index), arguments, peer, 20_000, longer=10)


CASES: dict[str, Callable[[Path], Case]] = {
    "camera-normal": partial(_public_choice, "camera", False),
    "camera-dp": partial(_public_choice, "camera", True),
    "margarine-normal": partial(_public_choice, "margarine", False),
    "margarine-dp": partial(_public_choice, "margarine", True),
    "electricity-dp": partial(_public_choice, "electricity", True),
    "electricity-normal": partial(_public_choice, "electricity", False),
    "yogurt-normal": partial(_public_choice, "yogurt", False),
    "yogurt-dp": partial(_public_choice, "yogurt", True),
    "soda-dp": partial(_public_choice, "soda", True, within="panels/soda"),
    "panel-normal": _normal_panel,
    "market-types": _market_types,
    "thesis-logit-dp": partial(_simulated_choice, bnp.data_gen.thesis_logit),
    "cheese-dp": _cheese,
    "thesis-density-dp": _thesis_density,
    "computers-normal": partial(_computers, False),
    "computers-mixture": partial(_computers, True),
    "detailing-normal": _detailing,
    "mroz-probit": partial(_mroz, False),
    "mroz-tobit": partial(_mroz, True),
}
