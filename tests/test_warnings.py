import warnings

import pytest


@pytest.mark.parametrize("module", ["lensplit.model.model", "cobaya_tools.cli", "measurement"])
def test_a_deprecation_that_our_code_triggers_is_an_error(module):
    with pytest.raises(DeprecationWarning):
        warnings.warn_explicit("old", DeprecationWarning, "file.py", 1, module=module)
