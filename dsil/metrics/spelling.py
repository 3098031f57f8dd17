"""What a user may have meant by a name that is no metric's."""

import re
from collections.abc import Collection
from difflib import get_close_matches

OTHER_NAMES = {
    # R's dist, vegan and amap
    "maximum": "chebyshev",
    "binary": "jaccard",
    "bray": "braycurtis",
    "pearson": "correlation",
    "daisy": "gower",
    # MATLAB's pdist and silhouette
    "chebychev": "chebyshev",
    "squaredeuclidean": "sqeuclidean",
    "fasteuclidean": "euclidean",
    "fastsquaredeuclidean": "sqeuclidean",
    "fastseuclidean": "seuclidean",
    # the literature
    "taxicab": "manhattan",
    "linf": "chebyshev",
    "sorensen": "dice",
    "tanimoto": "jaccard",
    "sokalmichener": "rogerstanimoto",
    "greatcircle": "haversine",
    "jsd": "jensenshannon",
}


def suggestion(name: str, known: Collection[str]) -> str:
    """Return a sentence that names the nearest known metric, or nothing if none is near."""
    letters = re.sub(r"[^a-z0-9]", "", name.lower())
    if letters == "spearman":
        return " Did you mean 'correlation', on each row's ranks?"
    meanings = {metric.replace("_", ""): metric for metric in known} | OTHER_NAMES
    nearest = get_close_matches(letters, meanings, 1, 0.7)
    nearest = nearest or [
        word for word in meanings if len(letters) > 2 and word.startswith(letters)
    ]
    return f" Did you mean {meanings[nearest[0]]!r}?" if nearest else ""
