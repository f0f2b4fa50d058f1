import numpy as np
import pytest
from matplotlib.figure import Figure
from plots import small_fits


def test_bars_are_proportional_to_the_segments_means():
    _, fit = small_fits.regression()
    (axes,) = fit.plot_segments().axes
    widths = np.array([[bar.get_width() for bar in bars] for bars in axes.containers])
    means = fit.segment_coefficients()["mean"].to_numpy().reshape(widths.shape)
    np.testing.assert_allclose(widths / widths[0, 0], means / means[0, 0])
    assert [label.get_text() for label in axes.get_yticklabels()] == list(fit.terms)


def test_each_markets_bar_has_its_mix_under_its_type():
    _, fit = small_fits.points()
    (axes,), markets = fit.plot_markets().axes, fit.markets()
    names = [label.get_text() for label in axes.get_yticklabels()]
    assert sorted(names) == sorted(small_fits.ODD_MARKETS)
    assert markets.loc[names, "type"].is_monotonic_increasing
    for segment in fit.segments().index:
        layers = [bar.get_data() for bar in axes.patches if bar.get_label() == f"Segment {segment}"]
        drawn = np.concatenate([layer.values - layer.baseline for layer in layers])
        np.testing.assert_allclose(drawn, markets.loc[names, f"segment_{segment}"], atol=1e-12)


def test_both_draw_into_a_users_figure():
    _, fit = small_fits.points()
    figure = Figure(layout="constrained")
    left, right = figure.subfigures(1, 2)
    assert fit.plot_segments(figure=left) is fit.plot_markets(figure=right) is figure
    assert len(left.axes) == len(right.axes) == 1


def test_markets_need_a_model_with_markets():
    with pytest.raises(ValueError, match="HDP"):
        small_fits.regression()[1].plot_markets()
