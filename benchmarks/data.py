"""Data sets, made from Fashion-MNIST (Zalando SE, MIT licence) and kept between runs."""

import gzip
import os
from dataclasses import astuple, dataclass
from functools import cache
from pathlib import Path

import numpy as np
import zarr
from scipy import sparse

HOME = Path(os.environ.get("DSIL_BENCH_DATA", Path(__file__).parent / "data"))
FASHION = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))


@dataclass(frozen=True)
class Data:
    """`structure` is how the labels come about; see `_labels`."""

    n: int
    d: int
    k: int
    dtype: str = "float32"
    structure: str = "k-means"

    @property
    def folder(self):
        return HOME / "-".join(map(str, astuple(self))).replace(" ", "-")

    def build(self):
        done = self.folder / "labels.npy"
        if not done.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            X, labels = _tfidf(self) if self.structure == "tf-idf" else _dense(self)
            if sparse.issparse(X):
                sparse.save_npz(self.folder / "X.npz", X, compressed=False)
            else:
                np.save(self.folder / "X.npy", X)
            np.save(done, labels)

    def load(self):
        """Return the features and the labels."""
        self.build()
        done = self.folder / "labels.npy"
        if self.structure == "tf-idf":
            return sparse.load_npz(self.folder / "X.npz"), np.load(done)
        return np.load(self.folder / "X.npy"), np.load(done)

    def stored(self, container):
        """Return the FEATURES and LABELS paths of the data in a file."""
        name, inside, labels, write = FILES[container]
        path = self.folder / name
        if not path.exists():
            partial = path.with_name(f"partial-{name}")
            write(partial, *self.load())
            partial.rename(path)
        return f"{path}{inside}", labels


HEADLINE = Data(1_000_000, 50, 30)


def candidates(data):
    """Return k-means labels for k = 2 to 20, as columns."""
    from sklearn.cluster import MiniBatchKMeans

    path = data.folder / "candidates.npy"
    if not path.exists():
        X, _ = data.load()
        models = (MiniBatchKMeans(k, batch_size=4096, random_state=0) for k in range(2, 21))
        np.save(path, np.transpose([model.fit(X[:50_000]).predict(X) for model in models]))
    return np.load(path)


def huge(n, d, k):
    """Return the paths of data that is made as the rest, but a chunk at a time."""
    from sklearn.cluster import MiniBatchKMeans
    from sklearn.decomposition import PCA

    path, rows = HOME / f"huge-{n}-{d}-{k}.zarr", 2**22 // d
    if not path.exists():
        base = PCA(d, random_state=0).fit_transform(fashion()[0].astype("f4"))
        model = MiniBatchKMeans(k, n_init=3, batch_size=4096, random_state=0).fit(base)
        group, random = (
            zarr.create_group(f"{path}-partial", overwrite=True),
            np.random.default_rng(0),
        )
        X = group.create_array("X", shape=(n, d), chunks=(rows, d), dtype="f4", compressors=None)
        labels = group.create_array("labels", shape=(n,), chunks=(rows,), dtype="i4")
        for start in range(0, n, rows):
            part = base[random.integers(0, len(base), min(rows, n - start))]
            part += 20 * random.standard_normal(part.shape, "f4")
            X[start : start + rows], labels[start : start + rows] = part, model.predict(part)
        os.rename(f"{path}-partial", path)
    return f"{path}/X", "labels"


def photograph():
    """Return 12,000,000 pixels of scikit-learn's china.jpg (danielbuechele, CC BY 2.0)."""
    from PIL import Image
    from sklearn.cluster import KMeans
    from sklearn.datasets import load_sample_image

    image = Image.fromarray(load_sample_image("china.jpg")).resize((4243, 2829), Image.LANCZOS)
    pixels = np.asarray(image).reshape(-1, 3)[:12_000_000]
    return pixels, KMeans(8, random_state=0).fit(pixels[::199]).predict(pixels)


@cache
def fashion():
    """Return the 70,000 images and their classes."""
    if not FASHION.exists():
        raise SystemExit(
            "install Debian's dataset-fashion-mnist, or set FASHION_MNIST to its folder"
        )

    def read(kind, header):
        files = (FASHION / f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k"))
        return np.concatenate(
            [np.frombuffer(gzip.decompress(f.read_bytes()), "u1", offset=header) for f in files]
        )

    return read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8)


def _dense(data):
    from sklearn.decomposition import PCA

    random = np.random.default_rng(0)
    pixels, classes = fashion()
    if data.structure == "classes":
        return pixels[: data.n].astype(data.dtype), classes[: data.n]
    if data.d <= 256:
        base = PCA(data.d, random_state=0).fit_transform(pixels.astype("f4"))
    else:  # a random layer with a ReLU, as a stand-in for an embedding
        base = np.maximum(
            0, (pixels - np.float32(73)) @ random.standard_normal((784, data.d), "f4") / 28
        )
    X = base[random.integers(0, len(base), data.n)]
    for part in np.array_split(X, 1 + X.size // 10**8):
        part += 20 * random.standard_normal(part.shape, "f4")
    if data.structure == "duplicates":
        X[data.n // 2 :] = X[random.integers(0, data.n // 2, data.n - data.n // 2)]
    if data.structure == "radians":
        X /= 2000
    if data.structure == "binary":
        X = (X > 0).astype("f4")
    if data.dtype == "uint8":
        X = (X - X.min()) * (255 / np.ptp(X))
    if data.dtype == "int8":
        X = (X - X.min()) * (255 / np.ptp(X)) - 128
    return X.astype(data.dtype, copy=False), _labels(X, data, random)


def _labels(X, data, random):
    from sklearn.cluster import KMeans, MiniBatchKMeans

    if data.structure == "random":
        return random.permutation(data.n) % data.k
    if data.k > 500:
        return KMeans(data.k, init="random", n_init=1, max_iter=2, random_state=0).fit(X).labels_
    model = MiniBatchKMeans(data.k, n_init=3, batch_size=4096, random_state=0)
    labels = model.fit(X[:1_000_000]).predict(X)
    if data.structure == "90% in one":
        labels[X[:, 0] < np.quantile(X[:, 0], 0.9)] = data.k
    return labels


def _tfidf(data):
    """50 words a row: Zipf's law, with half of them from the vocabulary of the row's topic."""
    random = np.random.default_rng(0)
    labels = random.integers(0, data.k, data.n)
    words = (data.d ** random.random((data.n, 64), "f4")).astype(np.int32)
    words[:, ::2] += (labels * (data.d // data.k))[:, None]
    words = np.sort(words % data.d, axis=1)
    repeated = np.diff(words, axis=1, prepend=-1) == 0
    keep = np.argsort(repeated + random.random(words.shape, "f4"), axis=1)[:, :50]
    words = np.take_along_axis(words, keep, axis=1).ravel()
    weights = np.log(data.n / np.bincount(words).clip(1, data.n - 1)).astype("f4")[words]
    X = sparse.csr_matrix((weights, words, np.arange(0, len(words) + 1, 50)), (data.n, data.d))
    X.sum_duplicates()
    return X, labels


def _zarr(chunks):
    def write(path, X, labels):
        group = zarr.create_group(path, overwrite=True)
        group.create_array("X", data=X, chunks=chunks(*X.shape))
        group.create_array("labels", data=labels)

    return write


def _frame(X, labels):
    import pandas as pd

    return pd.DataFrame(X).add_prefix("x").assign(cluster=labels)


def _anndata(path, X, labels):
    import anndata
    import pandas as pd

    cells = pd.DataFrame({"leiden": pd.Categorical(labels)}, index=np.arange(len(X)).astype(str))
    anndata.AnnData(obs=cells, obsm={"X_pca": X}).write_h5ad(path)


FILES = {
    "Zarr": ("rows.zarr", "/X", "labels", _zarr(lambda n, d: (max(1, 2_500_000 // d), d))),
    "Zarr by column": ("columns.zarr", "/X", "labels", _zarr(lambda n, d: (n, 1))),
    "Parquet": ("table.parquet", "", "cluster", lambda path, *data: _frame(*data).to_parquet(path)),
    "CSV": (
        "table.csv",
        "",
        "cluster",
        lambda path, *data: _frame(*data).to_csv(path, index=False),
    ),
    "AnnData": ("cells.h5ad", "/obsm/X_pca", "leiden", _anndata),
}
