from copy import copy
from dataclasses import replace

import numpy as np
import pytest
from plots import small_fits
from scipy import stats


@pytest.fixture(scope="module")
def fit():
    return small_fits.regression()[1]


def drawn(figure):
    (axes,) = figure.axes
    return [line for line in axes.lines if len(line.get_xdata())]


def test_a_trace_has_each_chain_in_the_legends_colour(fit):
    figure = fit.plot_trace("coef_sd", "price")
    lines = drawn(figure)
    np.testing.assert_array_equal(
        [x.get_ydata() for x in lines], fit.posterior.trace["coef_sd"][..., 1]
    )
    assert [x.get_color() for x in lines] == [x.get_color() for x in figure.legends[0].get_lines()]


def test_autocorrelation_is_each_chains_own(fit):
    lines = drawn(fit.plot_autocorrelation("sigma", lags=5))
    for line, chain in zip(lines, fit.posterior.trace["shared"][..., 0], strict=True):
        x = chain - chain.mean()
        naive = [x[lag:] @ x[: len(x) - lag] / (x @ x) for lag in range(6)]
        np.testing.assert_allclose(line.get_ydata(), naive, atol=1e-9)


def test_more_lags_than_draws_are_cut(fit):
    assert len(drawn(fit.plot_autocorrelation("sigma", lags=1000))[0].get_xdata()) == 60


def test_running_quantiles_are_those_of_the_draws_so_far(fit):
    lines = drawn(fit.plot_running_quantiles("sigma", level=0.8))
    chain = fit.posterior.trace["shared"][0, :, 0]
    for line, share in zip(lines, (0.5, 0.1, 0.9), strict=False):
        ends, values = line.get_data()
        np.testing.assert_allclose(values, [np.quantile(chain[:end], share) for end in ends])


def test_a_pooled_posterior_is_close_to_normal():
    _, fit = small_fits.pooled()
    curve, interval, _ = drawn(fit.plot_posterior(terms="price"))
    (x, y), row = curve.get_data(), fit.coefficients().loc["price"]
    assert np.trapezoid(np.abs(y - stats.norm.pdf(x, row["mean"], row["sd"])), x) < 0.15
    np.testing.assert_allclose(interval.get_xdata(), row[["lower", "upper"]])


def test_of_too_many_the_slowest_is_shown_and_the_figure_says_so(fit):
    figure = fit.plot_running_quantiles("coef_sd", most=1)
    slowest = fit.diagnostics.table.loc["coef_sd", "ess"].idxmin()
    assert figure.axes[0].get_title("left").startswith(f"coef_sd: {slowest}\n")
    assert figure.get_suptitle() == "The 1 slowest of 3"


def test_divergences_are_marked(fit):
    flags = np.zeros((2, 60))
    flags[1, 17] = 1
    figures = ("lp", "acceptance_rate", "step_size", "n_steps", "diverging", "energy")
    rough = copy(fit)
    rough.posterior = replace(
        fit.posterior, trace=fit.posterior.trace | dict.fromkeys(figures, flags)
    )
    (marks,) = rough.plot_trace("sigma").axes[0].collections
    assert [segment[0, 0] for segment in marks.get_segments()] == [17]


def test_rates_have_chains_too():
    _, fit = small_fits.rates()
    (first, _) = drawn(fit.plot_trace("alpha"))
    np.testing.assert_array_equal(first.get_ydata(), fit.posterior.trace["shared"][0, :, 0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantities": "lp__"}, "no quantities .'lp__'.*coef_mean"),
        ({"quantities": "coef_sd"}, "nothing to plot"),
        ({"most": 0}, "whole number"),
    ],
)
def test_bad_requests_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        small_fits.pooled()[1].plot_trace(**options)
