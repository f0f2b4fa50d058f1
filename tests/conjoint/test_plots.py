import io

import numpy as np


def test_bars_show_the_tables(fit, products):
    names = ["$5 or $6_", "_b", r"$\frac$"]
    products, simulator = products.set_axis(names), fit.simulator()
    figure = simulator.plot_shares(products)
    figure.savefig(io.BytesIO())
    (axes,) = figure.axes
    assert [label.get_text() for label in axes.get_yticklabels()] == [*names, "None"]
    widths = [bar.get_width() for bar in axes.patches]
    np.testing.assert_allclose(widths, simulator.shares(products)["share"])

    east, west = fit.plot_importances(by="market").axes
    assert [label.get_text() for label in east.get_yticklabels()] == ["brand", "price", "wifi"]
    expected = fit.importances(by="market").loc["west", "mean"][["brand", "price", "wifi"]]
    np.testing.assert_allclose([bar.get_width() for bar in west.patches], expected)


def test_a_price_curve_has_a_line_for_each_product(fit, products):
    simulator = fit.simulator(draws=10)
    figure = simulator.plot_price_curve(products, "cheap", [1, 2], by="market")
    expected = simulator.price_curve(products, "cheap", [1, 2], by="market").loc["west", "share"]
    np.testing.assert_allclose(
        np.ravel([line.get_ydata() for line in figure.axes[1].lines]), expected
    )
