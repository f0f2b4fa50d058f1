"""The figure that plots return. Importing this module imports matplotlib."""

import io

from matplotlib.figure import Figure


class Plot(Figure):
    """A matplotlib figure that pyplot does not hold: it needs no display and no closing."""

    def png(self, dpi: float = 110) -> bytes:
        """The picture as a PNG file's bytes."""
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=dpi, facecolor="white", metadata={"Software": None})
        return buffer.getvalue()

    def show(self, warn: bool = True) -> None:
        """Hand the figure to pyplot, and show it as `pyplot.show` would."""
        from matplotlib import pyplot

        if self.canvas.manager is None:
            pyplot.figure(FigureClass=lambda **_: self)  # type: ignore[arg-type]
        pyplot.show()

    def _repr_png_(self) -> bytes:
        # Notebooks learn to show plain figures only once pyplot has drawn one.
        return self.png()
