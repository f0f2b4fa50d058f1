import numpy as np
import pandas as pd
import pytest
from oracle import STRUCTURES, assert_stan_matches

import pybnp as bnp

WITH_SPREAD = [each for each in STRUCTURES if getattr(each, "covariance", "none") != "none"]


@pytest.mark.parametrize("columns", [["x"], ["x", "y"]])
@pytest.mark.parametrize("heterogeneity", WITH_SPREAD, ids=repr)
def test_stan_equals_enumeration_of_the_labels(heterogeneity, columns):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(6, 2)), columns=["x", "y"]).assign(market=list("abbccc"))
    study = bnp.fit_density.study(data, columns, heterogeneity=heterogeneity)
    assert_stan_matches(study, lambda coefficients, shared: 0.0)
