import numpy as np
import pytest
from scipy import stats

import pybnp as bnp


@pytest.mark.parametrize("method", ["stick", "urn"])
def test_draws_close_in_on_the_base_as_the_concentration_grows(method):
    base = stats.gamma(3)
    figure = bnp.plot_prior_draws([1, 200], base, method=method, draws=10, seed=1)
    gaps = []
    for top, bottom in zip(figure.axes[:2], figure.axes[2:], strict=True):
        assert sum(ends[1, 1] for ends in top.collections[0].get_segments()) == pytest.approx(1)
        draws = [line.get_data() for line in bottom.lines[:-1]]
        assert len(draws) == 10
        gaps.append(np.mean([np.abs(y - base.cdf(x)).max() for x, y in draws]))
    assert gaps[0] > 0.25 > 0.1 > gaps[1]


@pytest.mark.parametrize("concentration", [[], 0, [1, -2]])
def test_bad_concentrations_are_refused(concentration):
    with pytest.raises(ValueError, match="concentration"):
        bnp.plot_prior_draws(concentration)
