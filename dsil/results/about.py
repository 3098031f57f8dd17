"""What was scored and how, and the sentences in which every output says so."""

from dataclasses import dataclass
from typing import Any

TITLES = {
    "exact": "Silhouette",
    "centroid": "Simplified (centroid) silhouette",
    "medoid": "Medoid silhouette",
}
SCALES = {"standard": "a standard deviation of 1", "range": "a range of 1"}
BETWEEN = {"mean": "all other clusters together", "farthest": "the farthest other cluster"}
SHOWN_COLUMNS = 30


@dataclass(frozen=True)
class About:
    """What was scored, and how."""

    metric: str = "euclidean"
    method: str = "exact"
    n_noise: int = 0
    n_missing: int = 0
    columns: list[str] | None = None
    columns_left_out: list[str] | None = None
    sampled_from: int | None = None
    features: str | None = None
    """Which array of a container was scored, such as "obsm/X_pca"."""
    scale: str | None = None
    dominant_column: str | None = None
    """The column of an unscaled table that holds over 90% of its variance."""
    between: str = "nearest"
    reference_rows: int | None = None
    """Where the rows are new points: the size of the clustering that they were scored against."""
    assigned: bool = False
    """Whether the new points came without labels, so that each joined its nearest cluster."""
    tolerance: float | None = None
    """What was asked for. The values are exact all the same where `largest_error` is None."""
    largest_error: float | None = None
    rows_checked: int = 0

    @property
    def approximate(self) -> bool:
        return self.largest_error is not None

    @property
    def title(self) -> str:
        title = TITLES[self.method]
        return f"Approximate {title.lower()}" if self.approximate else title

    def departures(self) -> dict[str, Any]:
        """Return the fields that set these values apart from the plain, exact silhouette."""
        names = ["method", "features", "scale", "between", "reference_rows", "assigned"]
        names += ["tolerance", "largest_error"] if self.approximate else []
        return {name: value for name in names if (value := vars(self)[name]) != vars(About)[name]}

    def caveats(self, rows: int) -> list[str]:
        """Return the lines without which the values of so many rows would be misread."""
        lines = self.definition() + self.accuracy()
        if self.sampled_from:
            against = "" if self.reference_rows else ", scored against itself"
            lines.append(f"A sample drawn from {self.sampled_from:,} rows{against}")
        for gone, cause in (self.n_noise, "as noise"), (self.n_missing, "for missing values"):
            if gone:
                lines.append(f"Dropped {cause}: {gone:,} of {rows:,} rows ({gone / rows:.1%})")
        return lines

    def notes(self, rows: int) -> list[str]:
        """Return the caveats, and the lines on a table's columns."""
        return self.caveats(rows) + self.column_notes()

    def shared_notes(self) -> list[str]:
        """Return the notes that hold for any clustering of the same features."""
        return self.definition() + self.column_notes()

    def definition(self) -> list[str]:
        """Return lines on the features, their scale, and what a and b are measured to."""
        lines = []
        if self.features:
            lines.append(f"Features: {self.features}")
        if self.scale:
            lines.append(f"Columns scaled to {SCALES[self.scale]} (scale={self.scale})")
        if self.between != "nearest":
            lines.append(
                f"Each point is compared with {BETWEEN[self.between]} (between={self.between})"
            )
        if self.reference_rows:
            lines.append(f"New points, scored against a reference of {self.reference_rows:,} rows")
        if self.assigned:
            lines.append("They had no labels: dsil assigned each to its nearest cluster")
        return lines

    def accuracy(self) -> list[str]:
        """Return a line on the errors of approximate values; none for exact ones."""
        if not self.approximate:
            return []
        return [
            f"Approximate, to a tolerance of {self.tolerance:g}; the largest error in "
            f"{self.rows_checked:,} rows checked is {self.largest_error:.2g}"
        ]

    def column_notes(self) -> list[str]:
        """Return lines on which columns of a table were used, and which one dominates."""
        lines = []
        for names, fate in (self.columns, "used"), (self.columns_left_out, "left out"):
            if names:
                more = f", ... ({len(names):,} in all)" if len(names) > SHOWN_COLUMNS else ""
                lines.append(f"Columns {fate}: {', '.join(names[:SHOWN_COLUMNS])}{more}")
        if self.dominant_column is not None:
            lines.append(
                f"The column {self.dominant_column!r} holds over 90% of the variance, so the "
                'others hardly count. To weigh them alike: scale="standard" (--scale standard)'
            )
        return lines
