"""Chains are summarised, and compared, as what they are."""

import json
from pathlib import Path

import numpy as np
import pytest
from builders import lensplit
from cobaya.run import run
from scipy import stats

from cobaya_tools.chains import load_chain

NESTED = {"cobaya_tools.Nautilus": {"n_live": 200, "n_networks": 0, "n_eff": 2000, "seed": 1}}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def unit_gaussian(output, sampler, start=0.0, high=400, **more):
    x = {"prior": {"min": -10, "max": high}, "ref": start, "proposal": 0.3}
    info = {"likelihood": {"peak": "lambda x: -x**2 / 2"}, "params": {"x": x}}
    run(info | {"sampler": sampler, "output": output} | more)


def mcmc(**options):
    stop = {"Rminus1_stop": 0.005, "learn_every": 3000, "learn_proposal": False}
    return {"mcmc": stop | {"seed": 1, "max_tries": 10_000, "measure_speeds": False} | options}


def post(chain, suffix, **changes):
    derived = {"params": {suffix: {"derived": "lambda x: 2 * x"}}}
    run({"output": chain, "post": {"suffix": suffix, "add": derived} | changes})
    return load_chain(f"{chain}.post.{suffix}")


def test_only_a_converged_chain_is_shown_without_a_note():
    unit_gaussian("done", mcmc())
    unit_gaussian("stopped", mcmc(max_samples=2000))
    unit_gaussian("drifting", mcmc(max_samples=100), start=300)
    Path("drifting.checkpoint").unlink()
    assert load_chain("done").label == "done"
    for chain in (load_chain("stopped"), load_chain("drifting"), post("stopped", "a")):
        assert "NOT CONVERGED" in chain.label
    spike = {"prior": {"spike": "lambda x: -1e4 * (x - 2.5) ** 2"}}
    assert "NOT CONVERGED" in post("done", "spike", add=spike).label


def test_a_tempered_chain_is_cooled():
    unit_gaussian("hot", mcmc(temperature=4))
    assert load_chain("hot").label == "hot (cooled from temperature 4)"
    for chain in (load_chain("hot"), post("hot", "a")):
        assert chain.samples.std("x") == pytest.approx(1, rel=0.1)


def test_post_leaves_the_burn_in_to_be_dropped_once():
    unit_gaussian("far", mcmc(), start=300)
    expected = load_chain("far").samples
    chains = [post("far", "a"), post("far.post.a", "b"), post("far", "c", skip=0.1)]
    for chain in [*chains, post("far", "d", skip=0.3)]:
        assert chain.samples.numrows == pytest.approx(expected.numrows, abs=2)
        assert chain.samples.std("x") == pytest.approx(1, rel=0.1)


def test_external_priors_are_normalised_in_a_bayes_factor():
    unit_gaussian("flat", NESTED, high=10)
    unit_gaussian("peaked", NESTED, high=10, prior={"near": "lambda x: 5 - (x - 1) ** 2 / 8"})
    lensplit("compare", "flat", "peaked", "--json", "c.json")
    exact = 20 * stats.norm.pdf(1, scale=np.hypot(1, 2))
    assert json.loads(Path("c.json").read_text())[0]["bayes_factor"] == pytest.approx(
        exact, rel=0.08
    )


def test_runs_that_cannot_be_compared():
    both = {"likelihood": {"peak": "lambda x: -x**2 / 2", "more": "lambda x: -x**2"}}
    unit_gaussian("joint", NESTED, high=10, **both)
    unit_gaussian("first", NESTED, high=10)
    for name, high in (("second", 10), ("wider", 20)):
        unit_gaussian(name, NESTED, high=high, likelihood={"more": "lambda x: -x**2"})

    def compared(*parts):
        return lensplit("compare", "joint", *parts, "--kind", "consistency")

    assert compared("first", "second").exit_code == 0
    assert "priors of ['x']" in compared("first", "wider").output
    assert "each once" in compared("first", "first").output
    assert "no Bayes factor" in lensplit("compare", "first", "joint").output
