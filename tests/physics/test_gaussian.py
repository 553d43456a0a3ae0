import numpy as np
import pytest

from lensplit.inference.gaussian import Gaussian
from lensplit.vector.data import DataVector
from lensplit.vector.rows import Row


@pytest.mark.parametrize("correlation", [0.99, 1 - 1e-8])
def test_a_large_chi_squared_equals_its_closed_form(correlation):
    """Each row is the last one times ``correlation``, plus noise of its own."""
    index = np.arange(2000)
    errors, steps = 10.0 ** -(index % 9), np.random.default_rng(0).normal(size=len(index))
    values = [steps[0]]
    for step in steps[1:]:
        values.append(correlation * values[-1] + np.sqrt(1 - correlation**2) * step)
    covariance = correlation ** abs(index - index[:, None]) * np.outer(errors, errors)
    rows = tuple(Row("xip", (1, 1), i + 1.0) for i in index)
    chi2 = Gaussian(DataVector(rows, errors * values, covariance)).chi2(0.0)
    assert chi2 == pytest.approx(steps @ steps, abs=2e-3)
