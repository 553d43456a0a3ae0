"""Stored runs go on with the posterior that they began with, or not at all."""

import copy
import shutil
from pathlib import Path

import numpy as np
import pytest
from builders import COSMOLOGY, configuration, free, lensplit, two_point_vector
from cobaya.log import LoggedError
from cobaya.run import run

from cobaya_tools.chains import load_chain, load_run
from cobaya_tools.evidence import read_evidence
from cobaya_tools.models import stored_model
from likelihoods import TwoPoint

STORED = Path(__file__).parent.parent / "stored" / "0.2.0"
NAME = "likelihoods.TwoPoint"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def longer(source, samples=50, **options):
    run(source, resume=True, override={"sampler": {"mcmc": {"max_samples": samples}}}, **options)
    return np.genfromtxt("chain.1.txt", names=True, deletechars="")


def assert_one_posterior(samples):
    """Old and new samples alike have the posterior that the stored configuration gives today."""
    with stored_model(load_run("chain")) as model:
        for row in samples[[0, 19, -1]]:
            again = model.logpost([row[name] for name in model.prior.params])
            assert again == pytest.approx(-row["minuslogpost"], abs=5e-3)


@pytest.mark.parametrize("source", ["chain.input.yaml", "chain.updated.yaml"])
def test_a_two_point_chain_of_0_2_0_resumes(source):
    shutil.copytree(STORED / "two_point", ".", dirs_exist_ok=True)
    before = np.genfromtxt("chain.1.txt", names=True, deletechars="")
    assert load_chain("chain", 0).samples.numrows == 40
    longer(source, 45)
    after = longer(source)
    assert (len(after), after[:40].tolist()) == (50, before.tolist())
    assert_one_posterior(after)


def test_a_chain_of_0_2_0_keeps_the_defaults_that_have_since_changed(packages):
    shutil.copytree(STORED / "installed", ".", dirs_exist_ok=True)
    after = longer("chain.input.yaml", packages_path=str(packages))
    assert (len(after), "m1" in after.dtype.names) == (50, False)
    assert_one_posterior(after)


def test_a_chain_of_0_2_0_starts_a_minimizer():
    shutil.copytree(STORED / "two_point", ".", dirs_exist_ok=True)
    _, minimizer = run("chain.input.yaml", minimize=True, override={"sampler": None})
    best = load_chain("chain", 0).samples.loglikes.min()
    assert minimizer.products()["minimum"]["minuslogpost"] <= best


def test_a_nested_run_of_0_2_0_resumes():
    shutil.copytree(STORED / "nested", ".", dirs_exist_ok=True)
    before = read_evidence(load_run("chain"))
    more = {"sampler": {"cobaya_tools.Nautilus": {"n_eff": 4 / before.error**2}}}
    run("chain.input.yaml", resume=True, override=more)
    after = read_evidence(load_run("chain"))
    assert after.error <= before.error / 2
    assert after.log_z == pytest.approx(before.log_z, abs=3 * before.error)


@pytest.fixture
def info(tmp_path):
    """The configuration of a chain of 20 samples that has been run."""
    params = COSMOLOGY | {"m1": 0.01, "A_IA": 0, "eta_IA": 0} | free(b1=1.5, b2=1.7)
    info = configuration(two_point_vector(), tmp_path, params, statistics=["gammat"])
    info |= {"sampler": {"mcmc": {"max_samples": 20, "seed": 1}}, "output": "chain"}
    run(copy.deepcopy(info))
    return info


def test_no_change_of_the_posterior_resumes_or_touches_the_record(info):
    record = {path: path.read_bytes() for path in Path().glob("chain.*")}
    without_m1 = {name: entry for name, entry in info["params"].items() if name != "m1"}
    options = info["likelihood"][NAME]
    changes = {
        "prior of b1": {"params": info["params"] | free(b1=1.6)},
        "value of m1: was 0.01": {"params": without_m1},
        "value of ns": {"params": info["params"] | {"ns": 0.9}},
        "the prior low": {"prior": {"low": "lambda b1: -b1"}},
        "the likelihood more": {"likelihood": info["likelihood"] | {"more": "lambda b1: -b1"}},
        "has changed": {"likelihood": {NAME: options | {"theta_min": 20}}},
        "`linear`": {"theory": info["theory"] | {"cobaya_theories.Halofit": {}}},
    }
    for message, change in changes.items():
        for allow_changes in (False, True):
            with pytest.raises(LoggedError, match=message):
                run(copy.deepcopy(info | change), resume=True, allow_changes=allow_changes)
        with pytest.raises(LoggedError, match="Delete the previous output"):
            run(copy.deepcopy(info | change), allow_changes=True)
    assert {path: path.read_bytes() for path in Path().glob("chain.*")} == record


def test_a_moved_file_another_order_and_new_defaults_do_not_matter(info, monkeypatch):
    options = info["likelihood"][NAME]
    options["data_file"] = str(Path(options["data_file"]).rename("moved.fits"))
    info["params"] = dict(reversed(info["params"].items()))
    defaults = TwoPoint.get_modified_defaults.__func__

    def of_a_later_release(cls, given, input_options=None):
        changed = defaults(cls, given | {"a_new_option": 3}, input_options)
        changed["params"]["m2"]["value"] = 0.3
        return changed

    monkeypatch.setattr(TwoPoint, "get_modified_defaults", classmethod(of_a_later_release))
    monkeypatch.setattr(TwoPoint, "__annotations__", {"a_new_option": int})
    after = longer(info)
    assert len(after) == 50
    assert_one_posterior(after)


def test_a_refused_run_does_not_block_the_corrected_one(tmp_path):
    info = configuration(two_point_vector(), tmp_path, statistics=["wtheta"], n_parameters=3)
    info |= {"sampler": {"evaluate": None}, "output": "chain"}
    with pytest.raises(LoggedError, match="no effect"):
        run(copy.deepcopy(info))
    del info["likelihood"][NAME]["n_parameters"]
    run(info)
    assert Path("chain.1.txt").exists()


@pytest.mark.parametrize("share", [0, 0.3, 0.95])
def test_a_torn_configuration_is_made_again_if_the_posterior_is_the_same(info, share):
    stored, given = Path("chain.updated.yaml"), Path("chain.input.yaml")
    stored.write_text(stored.read_text()[: int(share * stored.stat().st_size)])
    with pytest.raises(LoggedError, match="lensplit repair"):
        longer(copy.deepcopy(info))
    original = given.read_text()
    given.write_text(original.replace("m1: 0.01", "m1: 0.2"))
    assert "does not give the posterior" in lensplit("repair", "chain").output
    given.write_text(original)
    assert "again from" in lensplit("repair", "chain").output
    assert_one_posterior(longer(info))
