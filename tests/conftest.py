import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of reference predictions and public data, which is not part of the project."""
    folder = os.environ.get("LENSPLIT_REFERENCE_DIR")
    if not folder:
        pytest.skip("set LENSPLIT_REFERENCE_DIR to run the tests on reference files")
    return Path(folder).resolve()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("LENSPLIT_FORBID_SKIPS"):
        report.outcome = "failed"
    return report
