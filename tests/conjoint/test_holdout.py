import numpy as np
import pytest


def test_scores_agree_with_predictions(fit, survey):
    held = survey[survey["task"] > 8].sample(frac=1, random_state=1)
    rows = held.assign(p=fit.predict(held)["mean"]).pivot(index=["id", "task"], columns="concept")
    p, chosen = (rows[name].assign(none=1 - rows[name].sum(axis=1)) for name in ("p", "chosen"))
    best = p.eq(p.max(axis=1), axis=0)
    hits = (best * chosen).sum(axis=1) / best.sum(axis=1)
    logs = np.log((p * chosen).sum(axis=1))
    overall, each = fit.holdout(held), fit.holdout(held, by="respondent")
    assert overall["tasks"] == 240 and overall["chance_hit_rate"] == 0.25
    assert overall["hit_rate"] == pytest.approx(hits.mean()) and hits.mean() > 0.6
    assert overall["log_score"] == pytest.approx(fit.log_scores(held).mean())
    np.testing.assert_allclose(each["hit_rate"], hits.groupby("id").mean())
    np.testing.assert_allclose(each["root_likelihood"], np.exp(logs.groupby("id").mean()))


def test_identical_concepts_share_a_hit(fit, survey):
    twins = survey.iloc[:2].assign(brand="acme", wifi=1, price=1.0, chosen=[1, 0])
    assert fit.holdout(twins)["hit_rate"] == 0.5
