"""Everything on S3, against moto's server. deploy/s3/check.py uses a real one."""

import json
import logging
import socket
import threading
import traceback
from uuid import uuid4

import pytest
import zarr
from distributed import Client
from moto.server import create_backend_app
from s3fs import S3FileSystem
from werkzeug.serving import make_server
from werkzeug.wrappers import Response

import dsil
from dsil.cli import main
from dsil.errors import InputError, RunError
from dsil.inputs import failures
from tests.helpers import assert_right, blobs, in_pieces, local_cluster

SECRET = "dummy-secret-that-must-not-show"
X, LABELS = blobs(n=240, k=3)
FAULTS = {"InternalError": 500, "SlowDown": 503, "AccessDenied": 403, "hang-up": 500}


class Server:
    """moto, behind a `fault` function that may answer a request with one of FAULTS."""

    def __init__(self):
        self.moto = create_backend_app("s3")
        self.reset()

    def reset(self):
        self.requests, self.fault = [], lambda request: None

    def __call__(self, environ, respond):
        request = f"{environ['REQUEST_METHOD']} {environ['PATH_INFO']}"
        self.requests.append(request)
        if not (fault := self.fault(request)):
            return self.moto(environ, respond)
        if fault == "hang-up":
            environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
        body = f"<Error><Code>{fault}</Code><Message>{fault}</Message></Error>"
        return Response(body, FAULTS[fault])(environ, respond)


class Bucket:
    def __init__(self, options):
        self.options, self.name = options, uuid4().hex
        self.files = S3FileSystem(**options, use_listings_cache=False)
        self.files.mkdir(self.name)
        group = zarr.create_group(self.url("data.zarr"), storage_options=options)
        group.create_array("X", data=X, chunks=(120, X.shape[1]))
        group.create_array("labels", data=LABELS)

    def url(self, path):
        return f"s3://{self.name}/{path}"

    def keys(self, part=""):
        return [key for key in self.files.find(self.name) if part in key]

    def score(self, **options):
        paths = self.url("data.zarr/X"), self.url("data.zarr/labels")
        options = {"out": self.url("result.zarr"), "storage_options": self.options} | options
        with in_pieces(batch=80, block=100, scratch=True):
            return dsil.silhouette(*paths, **options)


@pytest.fixture(scope="module")
def server():
    app = Server()
    http = make_server("127.0.0.1", 0, app, threaded=True)
    app.url = f"http://127.0.0.1:{http.port}"
    threading.Thread(target=http.serve_forever, daemon=True).start()
    yield app
    http.shutdown()


@pytest.fixture
def bucket(server, monkeypatch):
    # So that a call which loses its storage options fails here, and goes nowhere else.
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    # botocore and s3fs retry too, which would hide whether dsil does.
    monkeypatch.setattr(S3FileSystem, "retries", 1)
    once = {"retries": {"total_max_attempts": 1}}
    monkeypatch.setattr(failures, "RETRY_DELAYS", (0,) * len(failures.RETRY_DELAYS))
    server.reset()
    return Bucket(
        {"key": "dummy", "secret": SECRET, "endpoint_url": server.url, "config_kwargs": once}
    )


def test_features_scratch_and_result_on_s3(server, bucket):
    assert_right(bucket.score(), X, LABELS)
    assert any(r.startswith(f"PUT /{bucket.name}/dsil-scratch-") for r in server.requests)
    assert not bucket.keys("dsil-scratch-") + bucket.keys("/work/")
    assert_right(dsil.open(bucket.url("result.zarr"), storage_options=bucket.options), X, LABELS)
    again = bucket.score()
    assert again.blocks_reused == again.blocks_total


def test_workers_use_the_clients_storage_options(server, bucket, client):
    assert_right(bucket.score(client=client, scratch=bucket.url("staging")), X, LABELS)
    assert any(r.startswith(f"PUT /{bucket.name}/staging/") for r in server.requests)
    assert not bucket.keys("staging")


def test_a_run_cut_short_by_an_outage_resumes(server, bucket):
    def after_one_checkpoint(request):
        saves = [r for r in server.requests if r.endswith(".npz")]
        return "InternalError" if len(saves) > 1 else None

    server.fault = after_one_checkpoint
    with pytest.raises(RunError, match="storage failed"):
        bucket.score()
    server.reset()
    with pytest.raises(InputError, match="unfinished"):
        dsil.open(bucket.url("result.zarr"), storage_options=bucket.options)
    result = bucket.score()
    assert 1 == result.blocks_reused < result.blocks_total
    assert_right(result, X, LABELS)


@pytest.mark.parametrize("out", ["data.zarr", "notes", "notes/a.txt"])
def test_out_refuses_what_dsil_did_not_write(bucket, out):
    bucket.files.pipe_file(bucket.url("notes/a.txt"), b"mine")
    before = bucket.files.cat(bucket.keys())
    with pytest.raises(InputError, match="not a dsil result"):
        bucket.score(out=bucket.url(out), overwrite=True)
    assert bucket.files.cat(bucket.keys()) == before


@pytest.mark.parametrize("fault", ["SlowDown", "hang-up"])
def test_passing_errors_are_retried(server, bucket, fault):
    # The first request of each kind fails.
    kinds = {
        ("GET", "/X/zarr.json"),
        ("GET", "/X/c/"),
        ("GET", "/labels/c/"),
        ("PUT", "dsil-scratch-", "zarr.json"),
        ("PUT", "dsil-scratch-", "/c/"),
        ("GET", "dsil-scratch-", "/c/"),
        ("PUT", ".npz"),
        ("PUT", "/result.zarr/s/c/"),
    }

    def once(request):
        hit = {kind for kind in kinds.copy() if all(part in request for part in kind)}
        kinds.difference_update(hit)
        return fault if hit else None

    server.fault = once
    assert_right(bucket.score(), X, LABELS)
    assert not kinds


def test_the_secret_is_neither_stored_nor_logged(server, bucket, caplog):
    caplog.set_level(logging.DEBUG, "dsil")
    # With deletions refused, scratch and checkpoints stay to be looked at.
    server.fault = lambda request: request.startswith(("DELETE", "POST")) and "AccessDenied"
    result = bucket.score()
    assert bucket.keys("dsil-scratch-")
    assert bucket.keys("plan.json")
    stored = b"".join(bucket.files.cat(bucket.keys()).values())
    assert SECRET not in f"{stored} {caplog.text} {result!r} {result.to_dict()}"


def test_a_failed_task_does_not_show_the_secret(server, bucket, caplog):
    server.fault = lambda request: "PUT" in request and "/c/" in request and "AccessDenied"
    in_process = local_cluster(1, processes=False, protocol="tcp://")
    with in_process as cluster, Client(cluster, set_as_default=False) as client:
        caplog.set_level(logging.INFO, "distributed")
        with pytest.raises(InputError, match="refused access") as caught:
            bucket.score(client=client)
        logs = client.get_worker_logs(), client.get_scheduler_logs(), client.get_events()
    assert "AccessDenied" in str(logs)
    assert SECRET not in f"{logs} {traceback.format_exception(caught.value)}"


@pytest.mark.parametrize(("fault", "code"), [("AccessDenied", 2), ("InternalError", 75)])
def test_exit_code_tells_a_refusal_from_an_outage(server, bucket, capsys, fault, code):
    server.fault = lambda request: fault
    options = f"--storage-options={json.dumps(bucket.options)}"
    assert main(["score", bucket.url("data.zarr/X"), "labels", options]) == code
    assert SECRET not in str(capsys.readouterr())
