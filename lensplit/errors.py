"""The exceptions that callers tell apart."""


class InputError(ValueError):
    """A file or option is unusable. The message names it, what was found and the remedy."""


class OutOfRangeError(ValueError):
    """The model is not defined at this point, which a sampler should reject."""


class SamplingError(RuntimeError):
    """A sampler has found that it cannot give a right answer."""


# A user's mistake, or a machine's limit. These get one message; anything else is a bug of ours.
FORESEEN = (InputError, SamplingError, OSError, MemoryError)


def explain(error: BaseException) -> str:
    """Return the message for a foreseen error."""
    if isinstance(error, MemoryError):
        return f"Out of memory ({error}); use fewer processes or threads, or a larger machine."
    return str(error)
