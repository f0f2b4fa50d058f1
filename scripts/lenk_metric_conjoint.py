"""Lenk's "HB Regression Example", a metric conjoint of personal computers."""

import numpy as np
import pandas as pd
from runner import Run, main
from scipy import linalg

import pybnp as bnp

PUBLIC = "regression/lenk_computers.csv"
ATTRIBUTES = [
    *("hotline", "ram", "screen", "cpu", "disk", "cdrom", "cache", "color"),
    *("availability", "warranty", "software", "guarantee", "price"),
]
COVARIATES = ["female", "nerd", "usa", "own", "apply", "expert"]
FITTED_PROFILES, HELD_OUT_PROFILES = 16, 4


def simulate(n_subjects: int, seed: int) -> pd.DataFrame:
    """Ratings from 0 to 10 of profiles that all subjects share. The part-worths are assumed."""
    rng = np.random.default_rng(seed)
    orthogonal = linalg.hadamard(FITTED_PROFILES)[:, 1 : len(ATTRIBUTES) + 1]
    design = np.vstack([orthogonal, rng.choice([-1, 1], (HELD_OUT_PROFILES, len(ATTRIBUTES)))])
    profiles = pd.DataFrame(design, columns=ATTRIBUTES)
    profiles["holdout"] = (profiles.index >= FITTED_PROFILES).astype(int)

    traits = rng.integers([2, 2, 2, 2, 9, 11], size=(n_subjects, len(COVARIATES)))
    subjects = pd.DataFrame(traits, columns=COVARIATES).assign(subject=np.arange(n_subjects) + 1)
    means = [-1.0 if name == "price" else 0.25 for name in ATTRIBUTES]
    partworths = rng.normal(means, 0.3, (n_subjects, len(ATTRIBUTES)))
    partworths[:, ATTRIBUTES.index("price")] += 0.05 * (subjects["expert"].to_numpy() - 5)
    liking = rng.normal(5, 1.2, (n_subjects, 1)) + partworths @ design.T
    ratings = rng.normal(liking, 1.2).round().clip(0, 10)
    return subjects.merge(profiles, how="cross").assign(like=ratings.ravel())


def least_squares(known: pd.DataFrame, new: pd.DataFrame, attributes: list[str]) -> pd.Series:
    """Predict the rows of `new` by a regression on each subject's `known` rows alone."""
    known_x, new_x = (rows[attributes].assign(constant=1.0) for rows in (known, new))
    predicted = pd.Series(np.nan, new.index)
    for subject, own in known.groupby("subject"):
        coefficients = np.linalg.lstsq(known_x.loc[own.index], own["like"])[0]
        wanted = new["subject"] == subject
        predicted[wanted] = new_x[wanted] @ coefficients
    return predicted


def study(run: Run) -> None:
    """Fit each subject's part-worths to 16 rated computers, and predict 4 more."""
    if (ratings := run.public(["subject", "holdout", "like", *ATTRIBUTES, *COVARIATES])) is None:
        ratings = simulate(190, run.seed)
    if run.quick:
        ratings = ratings[ratings["subject"].isin(ratings["subject"].unique()[:30])]
    attributes = run.size(ATTRIBUTES, ["ram", "warranty", "price"])
    known, new = ratings[ratings["holdout"] == 0], ratings[ratings["holdout"] == 1]
    fit = bnp.fit_regression(
        known,
        "like ~ " + " + ".join(attributes),
        unit="subject",
        unit_covariates=run.size(COVARIATES, ["expert"]),
        heterogeneity=bnp.Normal(),
        shared_sigma=True,
        **run.sampling(),
    )
    run.verdict("normal", fit)
    run.table("partworths", fit.coefficients())
    run.table("theta", fit.covariate_effects())
    run.table("lambda", fit.covariance())
    run.table("sigma", fit.parameters())
    predictions = {
        "least squares": least_squares(known, new, attributes),
        "hierarchical Bayes": fit.predict(new)["mean"],
    }
    misses = pd.DataFrame(predictions).sub(new["like"], axis="index")
    run.table("holdout", (misses.pow(2).mean() ** 0.5).rename("rmse").rename_axis("estimate"))

    # The slides follow the constant and the effect of expertise on price, which are among these.
    terms = run.size(["Intercept", "price"], ["price"])
    shown = {"quantities": ["population_mean", "effects"], "terms": terms, "most": 14}
    run.figure("trace", fit.plot_trace(**shown))
    run.figure("posterior", fit.plot_posterior(**shown))
    run.figure("autocorrelation", fit.plot_autocorrelation(**shown))


if __name__ == "__main__":
    raise SystemExit(main(study, PUBLIC))
