"""The exception for mistakes that a user can put right."""


class InputError(ValueError):
    """A file or option is unusable. The message names it, what was found and the remedy."""
