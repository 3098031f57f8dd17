"""Yellowbrick's SilhouetteVisualizer, for any clusterer and any number of points."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from dsil.api.estimators import (
    Estimator,
    features_of,
    fit_features,
    labels_of,
    split,
    with_own_metric,
)
from dsil.api.options import MetricLike, Path, Seed, keywords_of
from dsil.api.scoring import like_sklearn
from dsil.errors import InputError, require
from dsil.plots.silhouette import BANDS, band_middles

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from dsil.plots.colors import Colors


class SilhouetteVisualizer:
    """Fit a clusterer, and draw its silhouette plot.

    Parameters
    ----------
    estimator
        A clusterer with ``labels_`` or ``predict``, or a pipeline that ends in one. A pipeline is
        scored on the features that its last step sees.
    ax, fig : Matplotlib axes and figure, optional
        Where to draw. By default on the current axes of `fig`, or of the current figure.
    colors, colormap
        As for `Result.plot`, which also takes the names of Yellowbrick's palettes.
    is_fitted : bool or "auto"
        Whether to use the estimator as it is. By default, if it has been fitted.
    title, size
        The plot's title, and the figure's (width, height) in pixels.
    force_model : bool
        Yellowbrick's way past a check that is not made here.
    metric : str or callable, optional
        By default the estimator's own. The other keywords are those of `silhouette_samples`.

    Attributes
    ----------
    silhouette_score_, silhouette_samples_, n_samples_, n_clusters_
    y_tick_pos_ : (n_clusters_,)
        The middle of each cluster's band on the y axis.
    result_ : Result
    """

    def __init__(
        self,
        estimator: Estimator,
        ax: Axes | None = None,
        colors: Colors = None,
        is_fitted: bool | str = "auto",
        *,
        fig: Figure | None = None,
        title: str | None = None,
        size: tuple[int, int] | None = None,
        colormap: Colors = None,
        force_model: bool = False,
        metric: MetricLike | None = None,
        metric_params: Mapping[str, object] | None = None,
        method: str = "exact",
        between: str = "nearest",
        tolerance: float | None = None,
        noise: object = None,
        sample_size: int | None = None,
        random_state: Seed = None,
        client: object = None,
        n_jobs: int | None = None,
        memory: int | str | None = None,
        **metric_keywords: object,
    ) -> None:
        self.options = keywords_of(locals())
        self.estimator, self.is_fitted = estimator, is_fitted
        self.colors, self.title, self.size = colors if colormap is None else colormap, title, size
        self._ax, self._fig = ax, fig

    @property
    def ax(self) -> Axes:
        if self._ax is None:
            pyplot = require("matplotlib.pyplot", "plot")
            figure = self._fig or pyplot.gcf()
            if not figure.axes and figure.get_layout_engine() is None:
                figure.set_layout_engine("constrained")  # makes room for the sizes on the right
            self._ax = figure.gca()
        return self._ax

    @ax.setter
    def ax(self, ax: Axes) -> None:
        self._ax = ax

    @property
    def fig(self) -> Any:
        return self._fig or self.ax.figure

    def fit(self, X: object, y: object = None, **fit_options: object) -> Self:
        """Fit the estimator if need be, score its clusters and draw them."""
        model = self.estimator
        with_own_metric(split(model)[1], self.options)  # refuses before a long fit
        fitted = self._looks_fitted() if self.is_fitted == "auto" else self.is_fitted
        features = features_of(model, X) if fitted else fit_features(model, X, y, **fit_options)
        clusterer = split(model)[1]
        predicts = fitted and hasattr(clusterer, "predict")
        labels = clusterer.predict(features) if predicts else labels_of(clusterer, features)
        self.result_ = like_sklearn(features, labels, **with_own_metric(clusterer, self.options))
        self.silhouette_score_, self.silhouette_samples_ = self.result_.score, self.result_.s
        self.n_samples_, self.n_clusters_ = self.result_.n, len(self.result_.names)
        self.draw()
        return self

    def draw(self, labels: object = None) -> Axes:
        """Draw what `fit` found, over any earlier silhouette plot. `labels` are not needed."""
        self._require_fit()
        if any(drawn.get_gid() == BANDS for drawn in self.ax.collections):
            self.ax.clear()
        if self.size is not None:
            self.fig.set_size_inches(np.divide(self.size, self.fig.dpi))
        self.result_.plot(self.ax, colors=self.colors)
        self.y_tick_pos_ = band_middles(self.ax)
        return self.ax

    def finalize(self) -> None:
        """Set the title, if one was given."""
        self._require_fit()
        if self.title is not None:
            self.ax.set_title("", loc="left")
            self.ax.set_title(self.title, parse_math=False)

    def show(
        self, outpath: Path | None = None, clear_figure: bool = False, **save_options: object
    ) -> Axes:
        """Show the plot, or save it to `outpath`. Return its axes."""
        self.finalize()
        if outpath is None:
            require("matplotlib.pyplot", "plot").show()
        else:
            self.fig.savefig(outpath, **save_options)
        if clear_figure:
            self.fig.clear()
        return self.ax

    poof = show  # Yellowbrick has both names

    def __getattr__(self, name: str) -> Any:
        """Stand in for the estimator, as Yellowbrick's visualizers do."""
        if name == "estimator" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.estimator, name)

    def _require_fit(self) -> None:
        if "result_" not in vars(self):
            raise InputError("call fit(X) first: there is nothing to show yet")

    def _looks_fitted(self) -> bool:
        names = vars(split(self.estimator)[1])
        return any(name.endswith("_") and not name.startswith("_") for name in names)
