"""A colour for each cluster."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from dsil.errors import InputError, require

if TYPE_CHECKING:
    from matplotlib.colors import Colormap
    from matplotlib.typing import ColorType

Colors: TypeAlias = "str | Colormap | Sequence[ColorType] | Mapping[Any, ColorType] | None"

# Okabe and Ito's colours for colour-blind readers, less the one that would hide a red line.
PALETTE = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#F0E442"]
MUTED = "#999999"
MARK = "red"
CROWD = 100
"""More clusters than this are read as one profile: in one colour, and in order of their means."""
YELLOWBRICK = {
    "yellowbrick": "0272a2 9fc377 ca0b03 a50258 d7c703 88cada",
    "accent": "386cb0 7fc97f f0027f beaed4 ffff99 fdc086",
    "bold": "377eb8 4daf4a e41a1c 984ea3 ffff33 ff7f00",
    "colorblind": "0072b2 009e73 d55e00 cc79a7 f0e442 56b4e9",
    "dark": "7570b3 66a61e d95f02 e7298a e6ab02 1b9e77",
    "flatui": "34495e 2ecc71 e74c3c 9b59b6 f4d03f 3498db",
    "muted": "80b1d3 8dd3c7 fb8072 bebada ffffb3 fdb462",
    "neural_paint": "167192 6e7548 c5a2ab 00ccff de78ae ffcc99 3d3f42 ffffcc",
    "paired": "a6cee3 1f78b4 b2df8a 33a02c fb9a99 e31a1c cab2d6 6a3d9a ffff99 b15928 fdbf6f ff7f00",
    "pastel": "cbd5e8 b3e2cd fdcdac f4cae4 fff2ae e6f5c9",
    "reset": "0000ff 008000 ff0000 bf00bf bfbf00 00bfbf 000000",
    "set1": "377eb8 4daf4a e41a1c 984ea3 ffff33 ff7f00 a65628 f781bf 999999",
    "sns_bright": "003fff 03ed3a e8000b 8a2be2 ffc400 00d7ff",
    "sns_colorblind": "0072b2 009e73 d55e00 cc79a7 f0e442 56b4e9",
    "sns_dark": "001c7f 017517 8c0900 7600a1 b8860b 006374",
    "sns_deep": "4c72b0 55a868 c44e52 8172b2 ccb974 64b5cd",
    "sns_muted": "4878cf 6acc65 d65f5f b47cc7 c4ad66 77bedb",
    "sns_pastel": "92c6ff 97f0aa ff9f9a d0bbff fffea3 b0e0e6",
}
"""The colours that Yellowbrick 1.5 gives to its palettes' names."""


def cluster_colors(colors: Colors, labels: np.ndarray) -> np.ndarray:
    """Return (k, 4) RGBA from colours to cycle through, a colour map, or a mapping by label."""
    matplotlib = require("matplotlib", "plot")
    chosen: Any = colors
    if colors is None:
        chosen = PALETTE if len(labels) <= CROWD else PALETTE[:1]
    elif isinstance(colors, Mapping):
        chosen = [colors.get(label, MUTED) for label in labels.tolist()]
    elif isinstance(colors, str) and colors in YELLOWBRICK:
        chosen = [f"#{digits}" for digits in YELLOWBRICK[colors].split()]
    elif isinstance(colors, str):
        chosen = matplotlib.colormaps.get(colors, colors)
    if isinstance(chosen, matplotlib.colors.Colormap):
        qualitative = chosen.N <= 20
        chosen = chosen(np.arange(chosen.N) if qualitative else np.linspace(0, 1, len(labels)))
    try:
        rgba = matplotlib.colors.to_rgba_array(chosen)
        return rgba[[code % len(rgba) for code in range(len(labels))]]
    except (TypeError, ValueError, ZeroDivisionError) as error:
        raise InputError(
            "colors must be one or more colours, a colour map, the name of one or of a "
            "Yellowbrick palette, or a mapping from label to colour"
        ) from error
