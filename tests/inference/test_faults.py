import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from builders import YAML, lensplit
from cobaya.output import FileLock
from cobaya.run import run

from cobaya_tools.chains import load_chain
from lensplit.blinding import create_secret
from lensplit.processes import on_workers

STORED = Path(__file__).parent.parent / "stored"
COBAYA_RUN = Path(sys.executable).with_name("cobaya-run")


@pytest.fixture(params=sorted(path.name for path in STORED.glob("*.*.*")))
def stored(request, tmp_path, monkeypatch):
    """A blind chain of 40 samples that a past release wrote, in the working directory."""
    monkeypatch.chdir(shutil.copytree(STORED / request.param / "blind", tmp_path / "run"))
    return np.loadtxt("chain.1.txt")


def resume():
    run("chain.input.yaml", resume=True, override={"sampler": {"mcmc": {"max_samples": 50}}})
    return np.loadtxt("chain.1.txt")


def test_a_chain_of_a_past_release_resumes_and_unblinds(stored):
    assert lensplit("unblind", "chain", "--secret", "secret.txt").exit_code == 0
    opened = np.loadtxt("chain_unblinded.1.txt")
    assert np.all(abs(opened[:, 2] - stored[:, 2]) > 1e-4)
    # The stored posterior comes back only if the offset and the model are as they were.
    np.testing.assert_allclose(opened[:, 1], stored[:, 1], atol=1e-3)
    longer = resume()
    assert len(longer) == 50
    np.testing.assert_array_equal(longer[:40], stored)


@pytest.mark.parametrize("lost", [3, 60])
def test_a_torn_chain_is_refused_and_then_repaired(stored, lost):
    for name, size in (("1.txt", lost), ("covmat", 9), ("checkpoint", 40)):
        os.truncate(f"chain.{name}", Path(f"chain.{name}").stat().st_size - size)
    assert "lensplit repair chain" in lensplit("plot", "chain").output
    with FileLock("chain.input.yaml"):
        assert "is running" in lensplit("repair", "chain").output
    assert "39 remain" in lensplit("repair", "chain").output
    assert "Nothing" in lensplit("repair", "chain").output
    np.testing.assert_array_equal(resume()[:39], stored[:39])
    assert load_chain("chain", burn_in=0).samples.numrows == 50


def test_a_full_disk_leaves_no_file_and_names_the_output(stored, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = sorted(Path().iterdir())
    monkeypatch.setattr(os, "fsync", full)
    result = lensplit("unblind", "chain", "--secret", "secret.txt")
    assert "Could not write chain_unblinded.1.txt (No space left" in result.output
    with pytest.raises(OSError, match=r"new\.secret"):
        create_secret(Path("new.secret"))
    assert sorted(Path().iterdir()) == before


def test_an_output_that_cannot_be_written_is_found_before_the_work(tmp_path):
    (tmp_path / "file").touch()
    result = lensplit("goodness", YAML / "absent.yaml", "--json", tmp_path / "file/a.json")
    assert "Could not write" in result.output


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("des_density_split", "absent"), "There is no data file"),
        (("eisenstein_hu", "bbks"), "choose camb_emulator"),
    ],
)
def test_cobaya_run_reports_a_mistake_once_with_no_traceback(tmp_path, change, message):
    lensplit("init", tmp_path)
    (tmp_path / "a.yaml").write_text((YAML / "des_b.yaml").read_text().replace(*change))
    done = subprocess.run(
        [COBAYA_RUN, "a.yaml"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.returncode
    assert (done.stdout + done.stderr).count(message) == 1
    assert "Traceback" not in done.stdout + done.stderr


def test_init_copies_every_configuration_and_keeps_edits(tmp_path):
    def content(folder):
        return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}

    assert lensplit("init", tmp_path).exit_code == 0
    assert content(tmp_path) == content(YAML)
    (tmp_path / "des_b.yaml").unlink()
    assert "Wrote 1 files" in lensplit("init", tmp_path).output
    (tmp_path / "des_b.yaml").write_text("mine")
    assert "--overwrite" in lensplit("init", tmp_path).output
    assert (tmp_path / "des_b.yaml").read_text() == "mine"


def test_a_killed_worker_is_reported():
    with pytest.raises(ChildProcessError, match="killed"), on_workers(os._exit, 2) as work:
        list(work([1, 1]))


def test_workers_end_with_their_parent():
    code = (
        "import time\nfrom lensplit.processes import on_workers\n"
        "with on_workers(time.sleep, 2) as work:\n"
        "    for _ in work([0, 600, 600]): print(flush=True)"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        time.sleep(0.2)
        parent.kill()
        parent.communicate(timeout=60)  # ends only once the workers have closed the pipe too
    assert parent.returncode == -signal.SIGKILL
