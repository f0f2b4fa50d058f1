"""Plots of fits and priors. Each returns a matplotlib figure, and imports matplotlib on use."""

from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import matplotlib.axes
    import matplotlib.figure

# As text, because matplotlib is slow to import and only drawing needs it.
Axes: TypeAlias = "matplotlib.axes.Axes"
Figure: TypeAlias = "matplotlib.figure.Figure"
Target: TypeAlias = "matplotlib.figure.FigureBase | None"
