"""Inputs on a web server, which lists no folders and may be down."""

import socket
import threading

import pandas as pd
import pytest
import zarr
from werkzeug.serving import make_server
from werkzeug.utils import send_file
from werkzeug.wrappers import Response

from dsil.errors import InputError, RunError
from dsil.inputs import failures, load
from dsil.inputs.location import Location
from tests.inputs.checks import X, Y, assert_holds, assert_refused, labels_of

FILES = ["a.zarr/X", "a.csv", "a.parquet"]


class Server:
    """Serves a folder, unless `fault` gives a status for the path."""

    def __init__(self, folder):
        self.folder, self.fault = folder, lambda path: None

    def __call__(self, environ, respond):
        path = self.folder / environ["PATH_INFO"].lstrip("/")
        status = self.fault(environ["PATH_INFO"]) or (None if path.is_file() else 404)
        return (Response(status=status) if status else send_file(path, environ))(environ, respond)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    app = Server(tmp_path_factory.mktemp("web"))
    group = zarr.open_group(app.folder / "a.zarr", mode="w")
    group["X"], group["y"] = X, Y
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=Y)
    frame.to_csv(app.folder / "a.csv", index=False)
    frame.to_parquet(app.folder / "a.parquet")
    http = make_server("127.0.0.1", 0, app, threaded=True)
    app.url = f"http://127.0.0.1:{http.port}"
    threading.Thread(target=http.serve_forever, daemon=True).start()
    yield app
    http.shutdown()


@pytest.fixture
def server(running, monkeypatch):
    monkeypatch.setattr(failures, "RETRY_DELAYS", (0, 0))
    running.fault = lambda path: None
    return running


def read(url):
    with failures.storage_errors():
        return failures.retrying(lambda: load(url, ["y"]).source.read(0, 60))


@pytest.mark.parametrize("cache", ["", "simplecache::"])
@pytest.mark.parametrize("name", FILES)
def test_files_and_unconsolidated_stores(server, name, cache):
    inputs = load(f"{cache}{server.url}/{name}", ["y"])
    assert_holds(inputs.source, X)
    assert labels_of(inputs) == Y.tolist()
    assert_refused("does not exist|there is no", f"{cache}{server.url}/b{name}")


@pytest.mark.parametrize("name", FILES)
def test_an_outage_is_ridden_out_or_ends_the_run(server, name):
    faults = [503]
    server.fault = lambda path: faults.pop() if faults else None
    assert (read(f"{server.url}/{name}") == X).all()
    server.fault = lambda path: 503 if name != "a.zarr/X" or "/c/" in path else None
    with pytest.raises(RunError, match="503"):
        read(f"{server.url}/{name}")
    server.fault = lambda path: 403
    with pytest.raises(InputError, match="403"):
        read(f"{server.url}/{name}")


def test_a_dead_server_ends_the_run(server):
    with socket.socket() as deaf, pytest.raises(RunError, match="storage failed"):  # noqa: PT012
        deaf.bind(("127.0.0.1", 0))
        read(f"http://127.0.0.1:{deaf.getsockname()[1]}/a.csv")


@pytest.mark.parametrize(("code", "expected"), [(503, RunError), (401, InputError)])
def test_the_errors_of_gcsfs(code, expected):
    error = type("HttpError", (Exception,), {"__module__": "gcsfs.retry", "code": code})
    with pytest.raises(expected), failures.storage_errors():
        raise error


def test_nothing_is_written_over_http(server):
    with pytest.raises(InputError, match="reading only"):
        Location.of(f"{server.url}/out.zarr").zarr_store(read_only=False)
