"""Score raw texts in blocks, with any kernel that goes from strings to joint scores."""

import numpy as np

from .._families.distribution import Given
from .._families.model import Model
from .._kernels.text import TextScorer, WeightedScorer
from .._parallel import for_each, thread_count
from .._types import Array
from .reader import Texts, in_blocks

VALUES_IN_CACHE = 2**16  # 512 KB of float64: larger tables are worked through in such pieces
_BLOCKS_TO_PREDICT = 16  # a heuristic number of blocks, enough to keep several threads busy


def normaliser_for(prior: Array) -> Model[Given]:
    """Return a model whose rows are joint scores already, and which only normalises them."""
    return Model(Given(len(prior)), prior, add_prior=False)


def score_texts(
    scorer: TextScorer | WeightedScorer,
    normaliser: Model[Given],
    texts: Texts,
    output: str,
    n_threads: int | None,
) -> Array:
    """Return the labels, the joint scores or the (log-)probabilities of some texts."""
    if len(texts) == 1:
        return _output_from(scorer.joint(texts), output, normaliser)

    # A block's joint scores are made and used at once, so that they stay in cache.
    n_classes = len(normaliser.prior)
    blocks = in_blocks(texts, _BLOCKS_TO_PREDICT, most_texts=1 + VALUES_IN_CACHE // n_classes)
    if len(blocks) == 1:
        return _output_from(scorer.joint(texts), output, normaliser)
    n_texts = len(texts)
    out: Array = np.empty(n_texts, np.intp) if output == "label" else np.empty((n_texts, n_classes))

    def fill(block: slice) -> None:
        out[block] = _output_from(scorer.joint(texts[block]), output, normaliser)

    for_each(fill, blocks, thread_count(n_threads))
    return out


def _output_from(joint: Array, output: str, normaliser: Model[Given]) -> Array:
    if output == "label":
        return joint.argmax(1)
    return joint if output == "joint" else normaliser.evaluate(joint, output, 1)
