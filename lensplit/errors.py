"""The exceptions that callers tell apart."""


class InputError(ValueError):
    """A file or option is unusable. The message names it, what was found and the remedy."""


class OutOfRangeError(ValueError):
    """The model is not defined at this point, which a sampler should reject."""
