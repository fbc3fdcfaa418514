"""The naive Bayes classifiers, one to a module, over the base classes in `_shared`."""

from ._bernoulli import BernoulliNB
from ._categorical import CategoricalNB
from ._complement import ComplementNB
from ._gaussian import GaussianNB
from ._merge import merge
from ._mixed import MixedNB
from ._multinomial import MultinomialNB
from ._shared.explanation import Explanation
from ._text import TextNB
from ._weighted import WeightedNB
from ._weighted_text import WeightedTextNB

__all__ = [
    "BernoulliNB",
    "CategoricalNB",
    "ComplementNB",
    "Explanation",
    "GaussianNB",
    "MixedNB",
    "MultinomialNB",
    "TextNB",
    "WeightedNB",
    "WeightedTextNB",
    "merge",
]
