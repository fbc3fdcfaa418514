"""The errors that fastbayes defines. Each is a `ValueError`."""


class InvalidParameterError(ValueError, TypeError):
    """An argument has the wrong value or type. Like scikit-learn's, it is both kinds of error."""


class InvalidInputError(ValueError, TypeError):
    """A column or a text has a type that the model cannot take."""


class GapError(ValueError):
    """A model that needs complete rows met NaN."""


class CollapseError(ValueError):
    """A covariance is singular, and there is no floor under it."""


class ModelFileError(ValueError):
    """`load` cannot open a file."""
