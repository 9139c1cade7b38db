"""Pictures of what the optimisers did. Each function draws on `ax`, or on a new figure, and returns the Axes.

Those that take `runs` accept a result of `compare`, a fitted model, or a list or dict of models.
"""

from schuss.lab.contours import path
from schuss.lab.data_plots import boundary, fit
from schuss.lab.grid_plots import coefficients, heatmap, validation
from schuss.lab.history_plots import gap, loss, score

__all__ = ["boundary", "coefficients", "fit", "gap", "heatmap", "loss", "path", "score", "validation"]
