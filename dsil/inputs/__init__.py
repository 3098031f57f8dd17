"""Turn whatever the user brings into one `Source` of features, with labels, weights and ids.

Every input first becomes a `Node`: an array, a table, a column or a container. `objects` does
that for Python objects and `formats` for paths, each from one table and with late imports, so
that a library is loaded only when its data turns up. `loading` then works on nodes alone.
"""

from dsil.inputs.loading import Inputs, label_columns, load

__all__ = ["Inputs", "label_columns", "load"]
