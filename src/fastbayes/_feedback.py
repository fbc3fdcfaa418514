"""What a fit tells its user: its progress, overflow, and warnings that point at the user's line."""

import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Report = Callable[[float], None]

# The modules whose frames may stand between a user's call and a warning.
_BETWEEN = f"{__package__}.", "sklearn.base", "sklearn.utils._set_output", "contextlib", "numpy."


class TooLargeError(ValueError):
    """Squares of the values overflow. A fit in float32 then starts again in float64."""

    def __init__(
        self, message: str = "Input X has values so large that their squares overflow. Rescale it."
    ) -> None:
        super().__init__(message)


@contextmanager
def progress_bar(
    verbose: int, title: str, max_iter: int, figure: str = "", interval: int = 1, delay: float = 0
) -> Iterator[Report]:
    """Show a progress bar if `verbose`, and yield a function to call after each iteration.

    That function takes the current value of `figure`, which is shown every `interval` iterations.
    The bar appears after `delay` seconds.
    """
    if not verbose:
        yield lambda _: None
        return

    from tqdm.auto import tqdm

    with tqdm(desc=title, total=max_iter, delay=delay) as bar:

        def report(value: float) -> None:
            if figure and bar.n % interval == 0:
                bar.set_postfix({figure: value}, refresh=False)
            bar.update()

        yield report
        bar.total = bar.n  # a fit that converged early is complete


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning that points at the user's call, however deep in the package it arises."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(_BETWEEN):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
