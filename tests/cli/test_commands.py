import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time

import anndata
import numpy as np
import pandas as pd
import psutil
import pytest
from scipy.spatial.distance import cdist

import dsil
from dsil.cli import main
from tests import oracle
from tests.helpers import assert_right, blobs, to_zarr

X, LABELS = blobs(300, 3)
SCORE = oracle.silhouette(X, LABELS).s.mean()
DSIL = [sys.executable, "-m", "dsil"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    to_zarr(tmp_path / "data.zarr", X, LABELS)
    table = pd.DataFrame(X, columns=list("xyz")).assign(segment=LABELS, half=LABELS // 2)
    table.assign(customer=np.arange(300) + 1000).to_csv("table.csv", index=False)

    def call(line, code=0):
        assert main(shlex.split(line)) == code
        printed = capsys.readouterr()
        return printed.err if code else json.loads(printed.out) if "--json" in line else printed.out

    return call


def test_score_then_export_plot_and_report(run, tmp_path):
    summary = run(
        "score table.csv segment --id customer --exclude half --out r.zarr --plot a.svg --json"
    )
    assert summary["score"] == pytest.approx(SCORE)
    assert {"macro_score", "n", "metric", "clusters", "pairs_evaluated", "blocks_reused"} < set(
        summary
    )
    for line in "export r.zarr points.parquet", "plot r.zarr b.pdf", "report r.zarr page.html":
        run(line)
    points = pd.read_parquet("points.parquet")
    assert points.s.mean() == pytest.approx(SCORE)
    assert points.reset_index()["id"].tolist() == list(range(1000, 1300))
    assert all((tmp_path / name).stat().st_size for name in ("a.svg", "b.pdf", "page.html"))


def test_metric_keywords_noise_and_weights(run):
    summary = run(
        "score table.csv segment --columns x --columns y --metric minkowski --p 3 --w [1,2] "
        "--noise=0,1 --json"
    )
    kept = LABELS > 1
    truth = oracle.silhouette(X[kept, :2], LABELS[kept], "minkowski", p=3, w=[1, 2])
    assert summary["score"] == pytest.approx(truth.s.mean())


def test_the_other_commands(run):
    comparison = run("compare table.csv segment half --exclude customer --json --plot c.png")
    assert comparison["scores"]["segment"] == pytest.approx(SCORE)
    assert list(run("choose-k data.zarr/X --k 2:4 --out runs --json")["scores"]) == ["2", "3", "4"]
    assert run("estimate data.zarr/X labels --json")["score"] == pytest.approx(SCORE)
    assert "peak memory" in run("plan data.zarr/X labels --out unused.zarr")
    assert run("demo kept --rows 3000 --json")["score"] == dsil.open("kept/result.zarr").score


def test_groups_scaling_and_another_b(run):
    line = "score table.csv --by half --scale range segment --id customer --between farthest"
    groups = run(f"{line} --tolerance 0.01 --json")["groups"]
    scaled = X / np.ptp(X, axis=0)  # each half has two segments, so the farthest is the nearest
    truths = [oracle.silhouette(scaled[rows], LABELS[rows]) for rows in (LABELS < 2, LABELS >= 2)]
    assert [group["mean"] for group in groups] == pytest.approx([t.s.mean() for t in truths])


def test_a_drift_check_stores_its_result_before_it_fails(run):
    pd.DataFrame(X[:40, ::-1] + 3, columns=list("zyx")).to_csv("new.csv", index=False)
    line = "score new.csv --reference table.csv segment --columns x,y,z --out r.zarr"
    assert "is below --fail-under 0.9" in run(f"{line} --fail-under 0.9", 3)
    a, b = np.sort([cdist(X[:40] + 3, X[c == LABELS]).mean(axis=1) for c in range(4)], axis=0)[:2]
    assert run("show r.zarr --json --fail-under 0")["score"] == pytest.approx(np.mean(1 - a / b))
    assert run("show r.zarr") == run(line)
    run("show r.zarr --fail-under 0.9", 3)


def test_a_file_of_cuts_is_compared_shown_and_reported(run, tmp_path):
    pd.DataFrame({"four": LABELS, "two": LABELS // 2}).to_csv("cuts.csv", index=False)
    comparison = run("compare data.zarr/X cuts.csv --out cuts --json")
    assert list(comparison["scores"]) == ["four", "two"]
    assert comparison["scores"]["four"] == pytest.approx(SCORE)
    assert run("show cuts --json") == comparison
    run("show cuts --fail-under 0.99", 3)
    run("report cuts page.html --title 'Two or <four>?'")
    assert "Two or &lt;four&gt;?" in (tmp_path / "page.html").read_text()
    best = run("export cuts points.xlsx", 2).split()[-1]
    run(f"export {shlex.quote(best)} points.xlsx")
    assert len(pd.read_excel("points.xlsx")) == 300


def test_the_arrays_of_an_anndata(run):
    obs = pd.DataFrame({"type": LABELS}).rename(index=str)
    obsm = {"X_pca": X, "X_flat": X[:, :1]}
    anndata.AnnData(X**2, obs, obsm=obsm, layers={"raw": X}).write_h5ad("cells.h5ad")
    assert "--use-rep" in run("score cells.h5ad type", 2)
    assert "dsil compare" in run("score cells.h5ad type --use-rep X_pca,X_flat", 2)
    assert run("score cells.h5ad type --layer raw --json")["score"] == pytest.approx(SCORE)
    scores = run("compare cells.h5ad type --use-rep X_pca,X_flat --json")["scores"]
    flat = oracle.silhouette(X[:, :1], LABELS).s.mean()
    assert scores == pytest.approx({"X_pca": SCORE, "X_flat": flat})


def test_merges(run):
    (best,) = run("merges data.zarr/X labels --pairs 1 --json")["merges"]
    merged = np.where(best["cluster"] == LABELS, best["neighbor"], LABELS)
    assert best["score"] == pytest.approx(oracle.silhouette(X, merged).s.mean())
    assert "change" in run("merges data.zarr/X labels")


def test_keywords_of_gower_and_haversine(run):
    table = pd.DataFrame({"lat": 9 * X[:, 0], "lon": 9 * X[:, 1], "p": X[:, 2] > 0})
    table = table.assign(q=X[:, 1] > 1, zone=np.array(list("éèêë"))[LABELS])
    table.to_csv("t.csv", index=False, encoding="cp1252")
    line = "score t.csv zone --encoding cp1252 --json --metric"
    truth = oracle.silhouette(np.radians(9 * X[:, :2]), LABELS, "haversine").s.mean()
    for degrees in "--degrees", """--metric-params '{"degrees": true}'""":
        summary = run(f"{line} haversine --columns lat,lon {degrees}")
        assert summary["score"] == pytest.approx(truth)
    expected = dsil.silhouette(table, "zone", metric="gower", asymmetric=["p", "q"]).score
    assert run(f"{line} gower --asymmetric p,q")["score"] == pytest.approx(expected)


@pytest.mark.parametrize("name", ["Customer ID", "it's $HOME", "-id", "id, internal"])
def test_a_suggested_option_can_be_pasted(run, name):
    table = pd.DataFrame(X, columns=list("xyz")).assign(segment=LABELS, **{name: np.arange(300)})
    table.to_csv("t.csv", index=False)
    error = run("score t.csv segment", 2)
    option = re.search(r"\((--exclude[ =].*?)\)", error)[1]
    assert run(f"score t.csv segment --json {option}")["score"] == pytest.approx(SCORE)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("score data.zarr/Y labels", "holds X, labels"),
        ("score table.csv segment", "customer"),
        ("score data.zarr/X labels --metric nope", "unknown metric"),
        ("score data.zarr/X labels --memory 10MB", "smallest that can is"),
        ("score data.zarr/X labels --out table.csv", "not a dsil result"),
        ("score data.zarr/X labels --out table.csv/r.zarr", "table.csv"),
        ("score data.zarr/X labels --out nope://r.zarr", "nope"),
        ("score data.zarr/X labels --plot plot.gif", ".png"),
        ("score data.zarr/X labels --scheduler nope://", "nope"),
        ("score data.zarr/X labels --sample-size 9 --seed -1", "random_state"),
        ("estimate data.zarr/X labels --confidence 95", "0.95"),
        ("plot data.zarr plot.png", "not a dsil result"),
        ("report missing.zarr page.html", "does not exist"),
        ("score data.zarr/X", "--reference"),
        ("score data.zarr/X labels --tolerance 5", "0.001"),
        ("show data.zarr", "not a dsil result"),
        ("demo .", "exists"),
    ],
)
def test_a_mistake_is_a_short_message(run, line, message):
    error = run(line, code=2)
    assert message in error
    assert error.count("\n") == 1


def test_help_imports_nothing_heavy():
    trace = subprocess.run(
        [sys.executable, "-X", "importtime", *DSIL[1:], "--help"], capture_output=True, text=True
    )
    assert "choose-k" in trace.stdout
    assert "numpy" not in trace.stderr


def test_a_small_call_imports_neither_dask_nor_zarr():
    code = "import dsil, sys; dsil.silhouette([[0, 0], [0, 1], [5, 5]], [0, 0, 1])"
    code += "; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"dask", "zarr", "pandas"} & set(modules)


def test_the_ways_to_name_a_scheduler(run, cluster, client):
    client.write_scheduler_file("scheduler.json")
    for option in f"--scheduler {cluster.scheduler_address}", "--scheduler-file scheduler.json":
        assert run(f"score data.zarr/X labels --json {option}")["score"] == pytest.approx(SCORE)
    environment = os.environ | {"DASK_SCHEDULER_ADDRESS": cluster.scheduler_address}
    plan = subprocess.check_output(
        [*DSIL, "plan", "data.zarr/X", "labels", "--json"], env=environment
    )
    assert (json.loads(plan)["slots"], json.loads(plan)["memory"]) == (
        2,
        dsil.plan(X, LABELS, client=client).memory,
    )
    assert "not appeared" in run(
        "score data.zarr/X labels --scheduler-file no --worker-timeout 0", 75
    )


@pytest.mark.parametrize(
    ("stop", "where"),
    [(signal.SIGKILL, []), (signal.SIGTERM, []), (signal.SIGINT, ["--workers", "2"])],
)
def test_a_stopped_run_carries_on(tmp_path, stop, where):
    features, labels = blobs(16_000, 12, 16)
    out, w = tmp_path / "r.zarr", [1, 2] * 6  # with weights, the metric is slow enough to stop
    paths = to_zarr(tmp_path / "data.zarr", features, labels, chunks=(4000, 12))
    command = [*DSIL, "score", *paths, "--out", out, "--json", "--metric", "yule", "--w", str(w)]
    options = {"stderr": subprocess.PIPE, "text": True, "process_group": 0}
    with subprocess.Popen([*command, *where], **options) as process:
        while len(list(out.glob("work/*/*.npz"))) < 2 and process.poll() is None:
            time.sleep(0.005)
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]
        hosts = {c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"}
        os.killpg(process.pid, stop)  # as a terminal does
        error = process.communicate()[1]
    assert hosts == ({"127.0.0.1"} if where else set())
    assert process.returncode == (-stop if stop == signal.SIGKILL else 128 + stop)
    assert "Traceback" not in error
    summary = json.loads(subprocess.check_output(command))
    assert 1 <= summary["blocks_reused"] < summary["blocks_total"]
    assert_right(dsil.open(out), features, labels, "yule", rows=np.arange(0, 16_000, 400), w=w)
