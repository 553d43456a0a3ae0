import ast
import hashlib
import inspect
import textwrap

import numpy as np
import pytest
from cobaya.collection import SampleCollection
from cobaya.model import get_model
from cobaya.sampler import CovmatSampler
from cobaya.samplers.mcmc.proposal import BlockedProposer

from cobaya_theories.cobaya_patches import PATCHES, READERS_OF_A_CHAIN, replace_priors

# Of the functions that the patches were written against. If one changes, read it again.
DIGESTS = {
    "merge_default_params_info": "c44e061d",
    "merge_params_info": "53c64578",
    "set_covariance": "a06a6a01",
    "check_and_dump_info": "45f54175",
    "initial_proposal_covmat": "62a9bf21",
    "exception_handler": "416cde69",
}


def digest(function):
    tree = ast.parse(textwrap.dedent(inspect.getsource(inspect.unwrap(function))))
    return hashlib.sha256(ast.unparse(tree).encode()).hexdigest()[:8]


def test_cobaya_has_not_changed_what_we_patch():
    assert {name: digest(getattr(owner, name)) for owner, name, _ in PATCHES} == DIGESTS


@pytest.mark.parametrize("place", range(6))
def test_a_proposal_holds_a_tiny_variance_anywhere(place):
    rng = np.random.default_rng(place)
    errors = np.where(np.arange(6) == place, 1e-10, 10 ** rng.uniform(-2, 1, 6))
    covariance = np.corrcoef(rng.normal(size=(6, 9))) * np.outer(errors, errors)
    proposer = BlockedProposer([[4, 0], [1, 5, 3], [2]], rng, np.ones(3, int))
    proposer.set_covariance(covariance)
    factor = np.hstack([np.pad(t, [(6 - len(t), 0), (0, 0)]) for t in proposer.transform])
    order = np.ix_(proposer.i_of_j, proposer.i_of_j)
    np.testing.assert_allclose(factor @ factor.T, covariance[order], rtol=1e-9)


def test_replaced_priors_are_the_ones_that_cobaya_uses():
    info = {"likelihood": {"one": None}, "prior": {"a": "lambda x: -x", "b": "lambda x: -2 * x"}}
    model = get_model(info | {"params": {"x": {"prior": {"min": 0, "max": 1}}}})
    replace_priors(model, {"x": {"prior": {"min": 0, "max": 4}}}, muted=["a"])
    assert model.logposterior([3.0]).logpriors == pytest.approx([-np.log(4), 0, -6])


def test_cobayas_readers_of_a_chain_keep_their_names():
    assert all(
        hasattr(SampleCollection, n) or hasattr(CovmatSampler, n) for n in READERS_OF_A_CHAIN
    )
