"""Damaged files are read or refused with a DataError. Nothing else may come out of a reader."""

import numpy as np
import pytest

import pybnp as bnp
from pybnp import data_gen
from pybnp.cli.study_file import read_study

pytestmark = pytest.mark.filterwarnings("ignore")
SCRAPS = [b"", b",", b";", b"\n", b"\r", b'"', b" ", b"\0", b"\xff", b"-", b".", b"0", b"e", b"\t"]
SCRAPS += [b"9" * 25, b"1e999", b"nan", b"NA", b"-1", "２é".encode(), b"=", b"[", b"~", b"(", b"/"]
CHOICES, CRM = data_gen.choice_panel(3, 3, seed=1), data_gen.crm_logs(4, 12, 4, seed=1)
DESIGN = "Version,Task,Concept,Brand,Price\n1,1,1,1,2\n1,1,2,2,1\n1,2,1,2,2\n1,2,2,1,1\n"
ANSWERS = "ID,Version,Q1,Q2\n7,1,1,3\n8,1,2,1\n"
CHO = "".join(f"{who} 1 2 2 1\n55\n2 1\n1 2\n2 1\n1 9\n2 1\n2 2\n1 1\n3 4\n" for who in (7, 8))
WIDE = "id,choice,price.a,price.b,feat.a,feat.b\n1,a,1.5,2,0,1\n1,b,2.5,2,1,0\n2,a,1,3,0,0\n"
STUDY = """model = "choice"
data = "choices.csv"
formula = "chosen ~ price + I(price**2)"
unit = "household"
task = "trip"
alternative = "item"
signs = { price = "-" }
[heterogeneity]
kind = "dp"
truncation = 12
[prior]
kappa = 0.5
"""


def funnel(stages, activities):
    options = {"lead": "lead", "order": CRM.order, "lost": "lost", "as_of": CRM.as_of}
    return bnp.prepare_funnel(stages, activities, **options)


READERS = {
    "choices": (
        CHOICES.data.round(2).to_csv(index=False),
        lambda path: bnp.fit_choice.study(path, **CHOICES.arguments),
    ),
    "stages": (CRM.stage_log.to_csv(index=False), lambda path: funnel(path, CRM.activities)),
    "activities": (CRM.activities.to_csv(index=False), lambda path: funnel(CRM.stage_log, path)),
    "design": (DESIGN, lambda path: bnp.read_sawtooth(path, path.with_name("answers.csv"))),
    "answers": (ANSWERS, lambda path: bnp.read_sawtooth(path.with_name("design.csv"), path)),
    "cho": (CHO, bnp.read_cho),
    "wide": (WIDE, lambda path: bnp.read_wide(path, choice="choice", unit="id")),
    "study": (STUDY, read_study),
}


def damaged(content, rng):
    for _ in range(rng.integers(1, 4)):
        at = rng.integers(len(content) + 1)
        cut = rng.choice([0, 1, 1, 3, 12, len(content)])
        content = content[:at] + SCRAPS[rng.integers(len(SCRAPS))] + content[at + cut :]
    return content


@pytest.mark.parametrize("count", [100, pytest.param(2000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", READERS)
def test_a_damaged_file_is_read_or_refused(name, count, tmp_path):
    for other, (text, _) in READERS.items():
        (tmp_path / f"{other}.csv").write_text(text)
    path, (text, read) = tmp_path / f"{name}.csv", READERS[name]
    read(path)
    rng, refused, crashes = np.random.default_rng(count), 0, {}
    for _ in range(count):
        path.write_bytes(content := damaged(text.encode(), rng))
        try:
            read(path)
        except bnp.DataError:
            refused += 1
        except Exception as error:
            # A study file's values go on to functions, which refuse them in the usual way.
            explained = type(error) is ValueError or "signs must map" in str(error)
            if not (name == "study" and explained):
                crashes[repr(error)[:90]] = content[:200]
    assert crashes == {}
    assert refused > count / 5
