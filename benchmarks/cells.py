"""The grid: each cell is a data set, a metric, a container and an interface."""

from dataclasses import dataclass, field

from benchmarks.data import HEADLINE, Data


@dataclass(frozen=True)
class Cell:
    name: str
    data: Data
    container: str = "NumPy"
    interface: str = "function"
    options: dict = field(default_factory=dict, hash=False)
    quick: bool = False


def _metric(name, data, **keywords):
    label = "-".join([name, *map(str, keywords.values())])
    return Cell(label, data, options={"metric": name, **keywords})


MID = Data(100_000, 50, 30)
TILES = Data(30_000, 50, 30)

CELLS = [
    Cell("headline", HEADLINE, "Zarr", "command"),
    Cell("headline-workers", HEADLINE, "Zarr", "--workers 2"),
    Cell("d2", Data(1_000_000, 2, 30)),
    Cell("k2", Data(100_000, 50, 2), quick=True),
    Cell("k2-float64", Data(100_000, 50, 2, "float64")),
    Cell("fashion", Data(70_000, 784, 10, structure="classes")),
    Cell("random", Data(50_000, 50, 20, structure="random"), quick=True),
    Cell("twos", Data(40_000, 16, 20_000, structure="random"), quick=True),
    Cell("n1000", Data(1000, 50, 10), quick=True),
    Cell("n200", Data(200, 50, 10), quick=True),
    Cell("new-process", Data(1000, 50, 10), interface="new process", quick=True),
    # Shapes
    Cell("n5000", Data(5000, 50, 10), quick=True),
    Cell("n5000-d2", Data(5000, 2, 100, "float64")),
    Cell("n5000-d1536", Data(5000, 1536, 10)),
    Cell("n5000-d768-k2", Data(5000, 768, 2, "float64")),
    Cell("n5000-uint8", Data(5000, 784, 10, "uint8", "classes")),
    Cell("d1", Data(1_000_000, 1, 10, "float64")),
    Cell("d3-uint8", Data(300_000, 3, 10, "uint8")),
    Cell("d16-k10000", Data(300_000, 16, 10_000)),
    Cell("d128", Data(100_000, 128, 100)),
    Cell("d768", Data(50_000, 768, 100)),
    Cell("d1536-random", Data(20_000, 1536, 100, structure="random")),
    Cell("fashion-uint8", Data(70_000, 784, 10, "uint8", "classes")),
    Cell("unbalanced", Data(100_000, 50, 10, structure="90% in one")),
    Cell("duplicates", Data(100_000, 50, 100, structure="duplicates"), quick=True),
    # Metrics
    _metric("cosine", HEADLINE),
    _metric("sqeuclidean", HEADLINE),
    _metric("manhattan", HEADLINE),
    _metric("chebyshev", TILES),
    _metric("minkowski", TILES, p=3),
    _metric("minkowski", TILES, p=1.5),
    _metric("canberra", TILES),
    _metric("braycurtis", TILES),
    _metric("jaccard", Data(30_000, 50, 30, structure="binary")),
    _metric("haversine", Data(30_000, 2, 30, "float64", "radians")),
    _metric("hamming", Data(30_000, 50, 30, structure="binary")),
    _metric("dice", Data(30_000, 50, 30, structure="binary")),
    _metric("yule", Data(30_000, 50, 30, structure="binary")),
    _metric("correlation", Data(5000, 768, 100)),
    _metric("mahalanobis", Data(5000, 16, 10)),
    _metric("precomputed", Data(10_000, 16, 10, "float64")),
    Cell(
        "manhattan-twos",
        Data(20_000, 16, 10_000, structure="random"),
        options={"metric": "manhattan"},
    ),
    Cell(
        "cosine-twos", Data(20_000, 128, 10_000, structure="random"), options={"metric": "cosine"}
    ),
    # Containers and interfaces
    Cell(
        "tfidf-cosine",
        Data(1_000_000, 50_000, 100, structure="tf-idf"),
        container="sparse",
        options={"metric": "cosine"},
    ),
    Cell("tfidf-euclidean", Data(30_000, 50_000, 100, structure="tf-idf"), container="sparse"),
    Cell("dask", MID, container="Dask"),
    Cell("zarr-by-column", MID, container="Zarr by column", quick=True),
    Cell("parquet", MID, container="Parquet", interface="command"),
    Cell("csv", MID, container="CSV", interface="command"),
    Cell("anndata", MID, container="AnnData", interface="command"),
    Cell("one-thread", MID, options={"n_jobs": 1}),
    Cell("cluster", MID, interface="LocalCluster"),
    Cell("cluster-n5000", Data(5000, 50, 10), interface="LocalCluster"),
]
