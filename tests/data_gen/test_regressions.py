import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from pybnp.data_gen import Population, probit_panel, regression_panel, tobit_panel

COMMON = Population({"Intercept": 0.5, "price": -1.0}, spread=0)


def test_residuals_from_each_units_coefficients_are_normal():
    sim = regression_panel(sigma=0.5, seed=1)
    own = sim.truth.unit_coefficients.loc[sim.data["unit"]].reset_index(drop=True)
    expected = (own * sim.data.assign(Intercept=1.0)[own.columns]).sum(axis=1)
    assert sim.truth.sigma == 0.5
    assert stats.kstest(sim.data["y"] - expected, stats.norm(0, 0.5).cdf).pvalue > 0.01


def test_a_spread_of_error_sds_rescales_each_units_errors():
    equal, unequal = (
        regression_panel(500, 2, COMMON, 0.5, sigma_spread=s, seed=1) for s in (0, 1.2)
    )
    sigmas = unequal.truth.unit_sigmas
    assert (equal.truth.unit_sigmas == 0.5).all()
    assert stats.kstest(sigmas, stats.lognorm(1.2, scale=0.5).cdf).pvalue > 0.01
    errors = [sim.data.eval("y - 0.5 + price") for sim in (equal, unequal)]
    assert_allclose(errors[1] / errors[0], sigmas[unequal.data["unit"]] / 0.5)
    clipped = tobit_panel(500, 2, COMMON, 0.5, sigma_spread=1.2, seed=1)
    assert_allclose(clipped.data["y"], unequal.data["y"].clip(0))
    with pytest.raises(ValueError, match="sigma_spread"):
        regression_panel(sigma_spread=-1)


def test_maximum_likelihood_recovers_the_probit():
    data = probit_panel(200, 30, COMMON, seed=1).data
    sign, price = 2 * data["y"].to_numpy() - 1, data["price"].to_numpy()
    fit = optimize.minimize(
        lambda b: -stats.norm.logcdf(sign * (b[0] + b[1] * price)).mean(), [0, 0]
    )
    assert_allclose(fit.x, [0.5, -1.0], atol=0.07)


def test_maximum_likelihood_recovers_the_tobit():
    sim = tobit_panel(200, 30, COMMON, sigma=1.5, lower=-0.5, upper=2.0, seed=1)
    y, price = sim.data["y"].to_numpy(), sim.data["price"].to_numpy()
    assert (y.min(), y.max()) == (sim.arguments["lower"], sim.arguments["upper"]) == (-0.5, 2.0)

    def loss(b):
        latent = stats.norm(b[0] + b[1] * price, np.exp(b[2]))
        censored = [latent.logcdf(y), latent.logsf(y)]
        return -np.select([y == -0.5, y == 2.0], censored, latent.logpdf(y)).mean()

    assert_allclose(optimize.minimize(loss, [0, 0, 0]).x, [0.5, -1.0, np.log(1.5)], atol=0.08)


@pytest.mark.parametrize(
    ("terms", "formula"),
    [(["Intercept", "x"], "y ~ x"), (["x"], "y ~ 0 + x"), (["Intercept"], "y ~ 1")],
)
def test_the_formula_has_the_populations_terms(terms, formula):
    sim = regression_panel(3, 2, Population(dict.fromkeys(terms, 1.0)), seed=1)
    assert sim.arguments["formula"] == formula
    assert len(sim.data) == 6
