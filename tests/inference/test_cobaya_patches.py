import ast
import hashlib
import inspect
import textwrap

import numpy as np
import pytest
from cobaya.samplers.mcmc.proposal import BlockedProposer

from cobaya_theories.cobaya_patches import PATCHES

# Of the functions that the patches were written against. If one changes, read it again.
DIGESTS = {
    "merge_default_params_info": "c44e061d",
    "merge_params_info": "53c64578",
    "set_covariance": "a06a6a01",
    "check_and_dump_info": "45f54175",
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
