import os
import re
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

from dsil.errors import RunError
from dsil.inputs.location import Location
from dsil.storage.scratch import Scratch, clear_abandoned

LEAVE_SCRATCH = (
    "import sys; from dsil.inputs.location import Location; "
    "from dsil.storage.scratch import Scratch; Scratch.create(Location.of(sys.argv[1]), None)"
)


def test_only_the_scratch_of_ended_runs_is_cleared_though_their_ids_are_in_use_again(tmp_path):
    subprocess.run([sys.executable, "-c", LEAVE_SCRATCH, tmp_path], check=True)
    (killed,) = os.listdir(tmp_path)
    for owner in rf"-{os.getpid()}.\1-", rf"-{os.getppid()}.\1-", f"-{os.getpid()}-":
        (tmp_path / re.sub(r"-\d+\.(\d+)-", owner, killed)).mkdir()
    (tmp_path / "dsil-scratch-of-my-own-1").mkdir()
    live = Scratch.create(Location.of(tmp_path), None)
    clear_abandoned(Location.of(tmp_path), None)
    left = {str(Location.of(path)) for path in tmp_path.iterdir()}
    assert left == {str(live.location), str(Location.of(tmp_path / "dsil-scratch-of-my-own-1"))}


def test_a_late_write_does_not_bring_the_folder_back(tmp_path):
    scratch = Scratch.create(Location.of(tmp_path), None)
    array = scratch.create_array("early", (4, 2), float, chunks=(4, 2))
    scratch.remove()
    array[:] = 1
    late = scratch.write("late", np.ones((4, 2)))
    assert not os.listdir(tmp_path)
    with pytest.raises(RunError, match="has gone"):
        late.read(0, 4)


def test_sparse_rows_read_back(tmp_path):
    rows = sparse.random_array((30, 9), density=0.2, format="csr", rng=0)
    stored = Scratch.create(Location.of(tmp_path), None).write("rows", rows, 4)
    np.testing.assert_array_equal(stored.read(7, 22).toarray(), rows.toarray()[7:22])
