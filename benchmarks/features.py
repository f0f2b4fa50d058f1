"""CPU seconds of the work around the sampling, in Python and as a command, small and large."""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import warnings
from collections.abc import Callable
from contextlib import chdir
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from decisions import SAMPLING, timed

import pybnp as bnp
from pybnp import data_gen

SIZES = {"small": 200, "large": 5000}
ORDER = ["contacted", "qualified", "proposal", "won"]
CRM = {"stages": "stages.csv", "activities": "activities.csv", "leads": "leads.csv", "lead": "lead"}
CRM_MEANINGS = {"order": ORDER, "lost": "lost", "as_of": "2024-12-16"}
PRICES = np.arange(1, 3.01, 0.1).round(1).tolist()
VARY = {"price": PRICES, "premium": [0, 1], "organic": [0, 1], "promotion": [0, 1]}
QUESTIONS = [f"Q{task}" for task in range(1, 13)]
SHOPPERS = replace(data_gen.THREE_MARKET_TYPES, segment_effects={"income": (-0.6, 0, 0.8)})
MARKETS = {"heterogeneity": bnp.HDP("market", types=True), "segment_covariates": ["income"]}
Fitter = Callable[..., Any]


def write(**tables: pd.DataFrame) -> None:
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)


def write_toml(name: str, keys: dict[str, Any], sections: dict[str, dict[str, Any]]) -> None:
    def lines(own: dict[str, Any]) -> str:
        return "".join(f"{key} = {json.dumps(value)}\n" for key, value in own.items())

    headed = "".join(f"[{title}]\n{lines(own)}" for title, own in sections.items())
    Path(f"{name}.toml").write_text(lines(keys) + headed)


def choices(n: int, fitted: Fitter) -> None:
    sim = data_gen.choice_panel(n, population=SHOPPERS, seed=1)
    fit = fitted(bnp.fit_choice, sim.data, **sim.arguments | MARKETS)
    people = sim.data.groupby("household", as_index=False)["income"].first()
    weights = people[["household"]].assign(weight=1 + people["household"] % 3)
    products = sim.data.head(4)[["item", *VARY]].assign(product=[*"ABCD"], price=2.0)
    write(people=people, weights=weights, products=products.drop(columns="item"))
    shelf = products.drop(columns="product")
    write(shelf=shelf, coupon=shelf.assign(price=[1.5, 2, 2, 2]))
    write_toml("search", {"products": "products.csv", "costs": 1}, {"vary.A": VARY, "vary.B": VARY})
    fit.weighted("weights.csv").save("weighted.nc")


def survey_files(n: int, fitted: Fitter) -> None:
    """A design with a version for each respondent, in Sawtooth's layout and in Qualtrics'."""
    data = data_gen.conjoint_study(n, seed=1).data
    names, ids = [f"a{at}" for at in range(1, 7)], data["respondent"].unique()
    answers = pd.DataFrame(
        data["chosen"].to_numpy().reshape(n, 12, 4).argmax(2) + 1, None, QUESTIONS
    )
    design = data[["respondent", "task", "concept"]].rename(columns={"respondent": "version"})
    write(design=design.assign(**{name: data[name].str[1:].astype(int) for name in names}))
    write(responses=pd.DataFrame({"id": ids, "version": ids}).join(answers))
    headers = [f"{name}_{task + 1}_{at + 1}" for task, at in np.ndindex(12, 4) for name in names]
    levels = pd.DataFrame(data[names].to_numpy().reshape(n, -1), columns=headers)
    write(export=pd.DataFrame({"ResponseId": [f"R_{at}" for at in ids]}).join([answers, levels]))
    files = {"layout": "sawtooth", "design": "design.csv", "responses": "responses.csv"}
    write_toml("sawtooth", {"model": "choice"}, {"read": files})
    how = {"layout": "qualtrics", "choice": QUESTIONS, "attributes": names}
    write_toml("qualtrics", {"model": "choice", "data": "export.csv"}, {"read": how})


def receipts(n: int, fitted: Fitter) -> None:
    shop = data_gen.receipts(n, seed=1)
    write(receipts=shop.receipts, prices=shop.prices)
    files = {"receipts": "receipts.csv", "prices": "prices.csv", "date": "date"}
    write_toml(
        "study",
        {"model": "choice", "unit": "household", "alternative": "brand"},
        {"prepare": files},
    )


def funnel(n: int, fitted: Fitter) -> None:
    sim = data_gen.crm_logs(n, seed=1)
    write(stages=sim.stage_log, activities=sim.activities, leads=sim.leads)
    write_toml("study", {"model": "funnel"}, {"prepare": CRM | CRM_MEANINGS})
    write(data=(table := bnp.prepare_funnel(**CRM, **CRM_MEANINGS)))
    fitted(bnp.fit_funnel, table, "~ downloads + price", unit="firm")


def simulated(function: str, generator: Callable[..., Any], **options: Any) -> Callable[..., None]:
    def make(n: int, fitted: Fitter) -> None:
        sim = generator(n_units=n, seed=1)
        write(data=sim.data)
        fitted(getattr(bnp, function), sim.data, **sim.arguments | options)

    return make


def weekly_panel(**size: int) -> Any:
    return data_gen.weekly_panel("logit", **size, fixed={"display": 0.6}, drift={"price": 1.0})


STUDIES = {
    "choices": choices,
    "survey": survey_files,
    "receipts": receipts,
    "funnel": funnel,
    "maxdiff": simulated("fit_maxdiff", lambda **size: data_gen.maxdiff_study(items=20, **size)),
    "dual": simulated("fit_choice", data_gen.dual_response_study),
    "weekly": simulated("fit_choice", weekly_panel, fixed=["display"], drift="week"),
    "counts": simulated("fit_counts", data_gen.count_panel),
}


class Feature(NamedTuple):
    study: str
    call: Callable[[Any], Any]
    """Given the study's fit, newly opened."""
    command: str = ""


def report(fit: Any, **options: Any) -> None:
    fit.report("out.html", overwrite=True, **options)


REPORT, PREDICT = "report fit.nc --out out", "predict fit.nc data.csv --out out.csv"
FEATURES = {
    "Saving": Feature("choices", lambda fit: fit.save("out.nc", overwrite=True)),
    "Opening": Feature("choices", lambda _: bnp.load("fit.nc")),
    "Working segments": Feature(
        "choices", lambda fit: fit.segmented(4).segments(), "segment fit.nc --k 4 --out out"
    ),
    "Segment options and profiles": Feature(
        "choices",
        lambda fit: (fit.segment_options(), fit.segment_profiles("people.csv")),
        "segment fit.nc --profiles people.csv --out out",
    ),
    "Market types": Feature("choices", lambda fit: (fit.markets(), fit.market_types())),
    "Segment covariates": Feature(
        "choices",
        lambda fit: (fit.segment_effects(), fit.memberships(segment_covariates="people.csv")),
    ),
    "Weights": Feature(
        "choices",
        lambda fit: fit.weighted("weights.csv").partworths(by="segment"),
        "report weighted.nc --out out",
    ),
    "Willingness to pay": Feature("choices", lambda fit: fit.willingness_to_pay("price")),
    "Profits": Feature(
        "choices",
        lambda fit: fit.simulator().profits("products.csv", 1),
        "scenario fit.nc search.toml",
    ),
    "Product search": Feature(
        "choices",
        lambda fit: fit.simulator().optimize("products.csv", {"A": VARY, "B": VARY}, 1),
        "optimize fit.nc search.toml",
    ),
    "Targets": Feature(
        "choices",
        lambda fit: fit.targets("shelf.csv", "coupon.csv", 1),
        "targets fit.nc shelf.csv coupon.csv --margin 1 --out out.csv",
    ),
    "Simulator page": Feature(
        "choices",
        lambda fit: fit.simulator().page("out.html", "products.csv", overwrite=True),
        "page fit.nc products.csv --out out.html",
    ),
    "Report of choices": Feature("choices", report, REPORT),
    "Sawtooth's files": Feature(
        "survey",
        lambda _: bnp.read_sawtooth("design.csv", "responses.csv"),
        "prepare sawtooth.toml --out out.csv",
    ),
    "Qualtrics' export": Feature(
        "survey",
        lambda _: bnp.read_wide(
            "export.csv", choice=QUESTIONS, attributes=[f"a{at}" for at in range(1, 7)]
        ),
        "prepare qualtrics.toml --out out.csv",
    ),
    "Receipts": Feature(
        "receipts",
        lambda _: bnp.prepare_purchases("receipts.csv", "prices.csv", date="date"),
        "prepare study.toml --out out.csv",
    ),
    "CRM exports": Feature(
        "funnel",
        lambda _: bnp.prepare_funnel(**CRM, **CRM_MEANINGS),
        "prepare study.toml --out out.csv",
    ),
    "Call list": Feature(
        "funnel",
        lambda fit: fit.call_list("data.csv", by="end"),
        "calls fit.nc data.csv --by end --out out.csv",
    ),
    "Expected wins": Feature("funnel", lambda fit: fit.expected_wins("data.csv")),
    "Report of a funnel": Feature(
        "funnel", lambda fit: report(fit, leads="data.csv"), f"{REPORT} --leads data.csv"
    ),
    "MaxDiff scores and report": Feature(
        "maxdiff", lambda fit: (fit.scores(by="respondent"), report(fit)), REPORT
    ),
    "TURF, 5 items of 20": Feature("maxdiff", lambda fit: fit.turf(5)),
    "Dual response, predicting": Feature("dual", lambda fit: fit.predict("data.csv"), PREDICT),
    "Respondents' fit": Feature("dual", lambda fit: fit.respondent_fit("data.csv")),
    "Fixed terms and drift, tables": Feature(
        "weekly", lambda fit: (fit.coefficients(), fit.drift(), fit.drift_changes()), REPORT
    ),
    "Fixed terms and drift, predicting": Feature(
        "weekly", lambda fit: fit.predict("data.csv"), PREDICT
    ),
    "Counts, predicting": Feature("counts", lambda fit: fit.predict("data.csv"), PREDICT),
    "Report of counts": Feature("counts", report, REPORT),
}


def command_seconds(command: str) -> float:
    """A whole process, from Python's start. These short fits need not have converged."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    words = [sys.executable, "-m", "pybnp.cli", *command.split(), "--overwrite"]
    done = subprocess.run(words, capture_output=True, text=True)
    if done.returncode not in (0, 3):
        raise RuntimeError(f"pybnp {command}: {done.stderr}")
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def prepared(cache: Path, study: str, n: int, draws: int) -> Path:
    """The folder of a study's files and fit, which are made once."""

    def fitted(function: Fitter, *arguments: Any, **options: Any) -> Any:
        fit = function(*arguments, **options | SAMPLING | {"chains": 1, "draws": draws}, seed=1)
        fit.save("fit.nc", overwrite=True)
        return fit

    if not (folder := cache / f"{study}-{n}-{draws}").exists():
        (unfinished := folder.with_suffix(".part")).mkdir(parents=True, exist_ok=True)
        with chdir(unfinished):
            STUDIES[study](n, fitted)
        unfinished.rename(folder)
    return folder


def call_seconds(feature: Feature) -> float:
    return timed(feature.call, bnp.load("fit.nc") if Path("fit.nc").exists() else None)[1]


def features(options: argparse.Namespace) -> None:
    for name in filter(re.compile(options.only).search, FEATURES):
        feature, calls, commands = FEATURES[name], [], []
        for n in SIZES.values():
            with chdir(prepared(options.cache, feature.study, n, options.draws)):
                if not calls:
                    call_seconds(feature)  # It loads the modules and the compiled kernels.
                calls.append(f"{call_seconds(feature):.2f}")
                commands.append(feature.command and f"{command_seconds(feature.command):.1f}")
        word = feature.command and f"`{feature.command.split()[0]}`"
        print(f"| {' | '.join([name, *calls, word, *commands])} |", flush=True)


def reading(options: argparse.Namespace) -> None:
    """Two million rows of several shapes, beside pandas."""
    rng, row = np.random.default_rng(0), pd.Series(np.arange(2_000_000))
    price, brand = rng.uniform(1, 5, len(row)).round(2), (row % 4).map(dict(enumerate("ABCD")))
    moment = pd.Timestamp("2024") + pd.to_timedelta(rng.integers(0, 6e7, len(row)), "s")
    shapes: dict[str, Callable[[], dict[str, Any]]] = {
        "A choice panel": lambda: {
            "task": row // 4 % 20,
            "brand": "Brand " + brand,
            "price": price,
            "chosen": 1 * (row % 4 == 0),
        },
        "Four columns of distinct decimals": lambda: {
            name: rng.normal(size=len(row)).round(6) for name in "wxyz"
        },
        "A distinct text id in each row": lambda: {
            "id": "C" + pd.Series(rng.permutation(row) + 10**7).astype(str),
            "brand": brand,
            "price": price,
        },
        "Dates and times": lambda: {"day": moment.normalize(), "time": moment, "price": price},
        "Quoted fields": lambda: {
            "name": "Smith, " + (row % 50_000).astype(str),
            "note": 'a "big" ' + brand,
            "price": price,
        },
    }
    shapes["The panel with Windows' line ends"] = shapes["A choice panel"]
    options.cache.mkdir(parents=True, exist_ok=True)
    for name, columns in shapes.items():
        if not (path := options.cache / f"{name}.csv").exists():
            table, end = pd.DataFrame({"unit": row // 80} | columns()), "\r" * ("Windows" in name)
            table.to_csv(path, index=False, lineterminator=f"{end}\n")
        theirs, ours = (
            min(timed(read, path)[1] for _ in range(3)) for read in (pd.read_csv, bnp.read_table)
        )
        print(f"| {name} | {theirs:.2f} | {ours:.2f} | {ours / theirs:.1f} |", flush=True)


def predicting(options: argparse.Namespace) -> None:
    """A million rows of units that the fit has not met."""
    cases: dict[str, tuple[Fitter, Callable[..., Any], dict[str, Any]]] = {
        "Logit": (bnp.fit_choice, data_gen.choice_panel, {}),
        "Logit with markets and a segment covariate": (
            bnp.fit_choice,
            partial(data_gen.choice_panel, population=SHOPPERS),
            MARKETS,
        ),
        "Multinomial probit": (bnp.fit_choice, data_gen.choice_panel, {"kernel": "probit"}),
        "Regression": (bnp.fit_regression, data_gen.regression_panel, {}),
        "Probit": (bnp.fit_probit, data_gen.probit_panel, {}),
        "Tobit": (bnp.fit_tobit, data_gen.tobit_panel, {}),
        "Counts": (bnp.fit_counts, data_gen.count_panel, {}),
    }
    for name in filter(re.compile(options.only).search, cases):
        function, generate, more = cases[name]
        sim, sampling = generate(200, seed=1), {"chains": 1, "draws": options.draws, "seed": 1}
        fit = function(sim.data, **sim.arguments | more | SAMPLING | sampling)
        fit.predict(sim.data.head(4))
        rows = generate(-(-200 * 10**6 // len(sim.data)), seed=2).data
        rows[sim.arguments["unit"]] += 200
        print(f"| {name} | {timed(fit.predict, rows)[1]:.1f} |", flush=True)


if __name__ == "__main__":
    tables = {own.__name__: own for own in (features, reading, predicting)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=list(tables))
    parser.add_argument("--only", default="", help="a regular expression that picks the rows")
    parser.add_argument("--draws", type=int, default=50, help="of each fit's one chain")
    parser.add_argument("--cache", type=Path, default="build/features", help="for inputs and fits")
    given = parser.parse_args()
    given.cache = given.cache.resolve()
    os.environ["LOKY_MAX_CPU_COUNT"] = "1"
    warnings.simplefilter("ignore", UserWarning)
    tables[given.table](given)
