"""When job.sh requeues, with stand-ins for SLURM. deploy/slurm/check.py uses the real one."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ["bash", "openssl", "tac"])), reason="needs a Linux shell"
)

JOB = Path(__file__).parents[2] / "deploy/slurm/job.sh"


@pytest.fixture
def submit(tmp_path):
    def run(dsil, arguments="X labels --out r.zarr", state="RUNNING", restarts=0):
        """Return the exit code, and whether the job was requeued."""
        script = f"""
            dsil() {{ {dsil}; }}
            squeue() {{ echo {state}; }}
            scontrol() {{ echo "$@"; }}
            set -- {arguments}
            source "$JOB"
            score "$@"
        """
        slurm = {"JOB": str(JOB), "SLURM_JOB_ID": "7", "SLURM_RESTART_COUNT": str(restarts)}
        options = {"cwd": tmp_path, "env": os.environ | slurm, "timeout": 20}
        done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, **options)
        assert not list(tmp_path.iterdir()), "the certificate is left"
        return done.returncode, "requeue 7" in done.stdout

    return run


@pytest.mark.parametrize("code", [0, 1, 2, 3, 75, 130, 143])
def test_only_an_unfinished_run_is_requeued(submit, code):
    assert submit(f"exit {code}") == (code, code in (75, 143))


def test_the_wall_time_warning_stops_dsil_and_requeues(submit):
    assert submit("kill -USR1 $$; exec sleep 60") == (143, True)


def test_requeues_are_bounded(submit):
    assert submit("exit 75", restarts=9) == (75, True)
    assert submit("exit 75", restarts=10) == (75, False)


def test_a_cancelled_job_stays_cancelled(submit):
    assert submit("exit 143", state="COMPLETING") == (143, False)


def test_out_is_required(submit):
    assert submit("exit 0", "X labels") == (2, False)
    assert submit("exit 0", "X labels --out=r.zarr") == (0, False)
