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


@pytest.fixture(scope="session")
def packages(shared, tmp_path_factory):
    """A Cobaya packages folder that holds the public data."""
    from reference_cases import make_packages_folder

    return make_packages_folder(shared, tmp_path_factory.mktemp("packages"))
