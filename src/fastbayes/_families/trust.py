"""How far to trust a text's evidence, from how it fares on training texts that are left out."""

from dataclasses import replace
from math import exp, log
from typing import Any

import numpy as np
from scipy.optimize import minimize

from .._arguments import generator_for
from .._kernels import float64
from .._parallel import Block, Source, row_cost
from .._record import FINITE, Record, saved
from .._types import Array
from .words import TermCounts

_MOST_SCORES, _FEWEST_TEXTS, _MOST_TEXTS = 2**18, 2**12, 2**15
# The priors of log trust, damping and flattening, which decide only where there are few texts.
_USUAL_DAMPING, _VARIANCES, _SHIFT_VARIANCE = 0.5, (2.0, 0.25, 0.25), 4.0
# A complement model's large margins are less sure than their size says. So they are flattened, and
# fitted to labels of which a few are taken to be random.
_LEAST_SPREAD, _RANDOM_SHARE = 0.3, 0.01  # of the median spread, and of the labels


class Trust(Record):
    """A class's score is its log prior and its shift, plus the evidence times

    trust · (1 + the text's length)^-damping · (least spread + the evidence's spread)^-flattening
    """

    shifts: Array = saved("class_shifts", "k", within=FINITE)
    trust: float = saved("trust", within=(0, 1e100), default=1.0)
    damping: float = saved("damping", within=(-5, 5), default=_USUAL_DAMPING)
    least_spread: float = saved("least_spread", within=(1e-9, 1e100), default=1.0)
    flattening: float = saved("flattening", within=(0, 1), default=0.0)

    @property
    def numbers(self) -> tuple[float, float, float, float]:
        return self.trust, self.damping, self.least_spread, self.flattening

    def over(self, positions: Array) -> "Trust":
        """For other classes, by their positions among these. -1 is a new one."""
        return replace(self, shifts=np.where(positions < 0, 0, self.shifts[positions]))


def fitted_trust(
    source: Source, terms: TermCounts, class_count: Array, variant: str, alpha: float
) -> Trust:
    k = len(class_count)
    size = min(max(_MOST_SCORES // k, _FEWEST_TEXTS), _MOST_TEXTS)
    is_all = source.n_weighted_rows == source.n_rows <= size
    rows = source if is_all and isinstance(source, Block) else source.sample(size, generator_for(0))
    assert rows.labels is not None
    weights = np.ones(rows.n_rows) if rows.weights is None else rows.weights
    kept = class_count[rows.labels] > weights * (1 + 1e-9)  # or its class would be gone
    if not (terms.n_terms and kept.any()):
        return Trust(np.zeros(k))
    evidence, lengths = held_out_evidence(rows, weights, terms, class_count, variant, alpha)
    found = evidence[kept], lengths[kept], rows.labels[kept], weights[kept] / weights[kept].mean()
    return _most_likely(*found, class_count / class_count.sum(), variant == "complement")


def held_out_evidence(
    rows: Block, weights: Array, terms: TermCounts, class_count: Array, variant: str, alpha: float
) -> tuple[Array, Array]:
    """Each text's log-likelihoods and length, under the model of all the others. A Bernoulli
    class loses the mean weight of its texts, so that its absent terms are summed only once."""
    k, counts, labels = len(class_count), terms.flat.counts, rows.labels
    assert labels is not None
    usual = np.bincount(labels, weights, k) / np.maximum(np.bincount(labels, None, k), 1)
    class_sizes = np.stack([class_count, np.maximum(class_count - usual, 0)])
    kernel = float64.HeldOutTerms(counts, alpha, variant, class_sizes)
    evidence, sizes = np.empty((rows.n_rows, k)), np.empty((rows.n_rows, 4))

    def fill(X: Any, labels: Array, weights: Array, evidence: Array, sizes: Array) -> None:
        evidence[:], sizes[:] = kernel.sums(X, labels, weights)

    rows.fill(fill, labels, weights, evidence, sizes, cost=row_cost(rows, k + 8, 8))
    whole, lengths, squares, n_lone = sizes.T[:, :, None]
    is_own, n_terms = labels[:, None] == np.arange(k), np.maximum(terms.n_terms - n_lone, 1)
    if variant == "bernoulli":
        other, own = np.transpose([*map(_log_absences, counts, class_sizes.T, [alpha] * k)])
        log_sizes = np.log(class_sizes + 2 * alpha)
        evidence += np.where(is_own, own - n_terms * log_sizes[1], other - n_terms * log_sizes[0])
        return evidence, lengths[:, 0]
    totals = np.maximum(terms.totals - is_own * (weights[:, None] * whole), 0)
    totals = totals.sum(axis=1, keepdims=True) - totals if variant == "complement" else totals
    evidence -= lengths * np.log(totals + alpha * n_terms)
    rescaling: Any = 1.0  # as its weights would be without the terms that it alone has
    if terms.weighting.name == "tfidf":
        rescaling = 1 / np.sqrt(np.where(lengths > 0, squares, 1))
    elif terms.weighting.name == "length":
        rescaling = terms.weighting.scale / np.where(lengths > 0, lengths, 1)
    evidence *= -rescaling if variant == "complement" else rescaling
    return evidence, (lengths * rescaling)[:, 0]


def _log_absences(counts: Array, sizes: Array, alpha: float) -> Array:
    """Σ log(the texts without a term + alpha), for each of some sizes of one class."""
    seen = counts[counts > 0]
    unseen = (len(counts) - len(seen)) * np.log(sizes + alpha)
    return unseen + np.log(np.maximum(sizes[:, None] - seen, 0) + alpha).sum(axis=1)


def _most_likely(
    evidence: Array, lengths: Array, labels: Array, weights: Array, prior: Array, flattens: bool
) -> Trust:
    (live,) = prior.nonzero()
    evidence, k = np.ascontiguousarray(evidence.T), len(live)
    spreads, random_share = evidence.std(axis=0), _RANDOM_SHARE * flattens
    least_spread = max(_LEAST_SPREAD * float(np.median(spreads)), 1e-9)
    # Measured from that of the label, each text's own term of the loss is 0.
    margins, labels = evidence[live], np.searchsorted(live, labels)
    own = margins[labels, np.arange(len(labels))]
    margins -= own + random_share * (margins.mean(axis=0) - own)
    observed = np.bincount(labels, weights, k)
    observed += random_share * (observed.mean() - observed)
    # log factor = parameters · traits
    traits = -np.log([np.ones(len(labels)), 1 + lengths, least_spread + spreads])
    centres = traits.mean(axis=1)
    traits -= centres[:, None]
    traits[0], traits[2] = 1, traits[2] * flattens
    typical = np.sqrt(np.mean((margins.std(axis=0) * np.exp(_USUAL_DAMPING * traits[1])) ** 2))
    usual = np.r_[log(2 / typical) if typical > 1e-9 else 0, _USUAL_DAMPING, np.zeros(k + 1)]
    variances, log_prior = np.r_[_VARIANCES, np.full(k, _SHIFT_VARIANCE)], np.log(prior[live])
    # Each parameter in about its own standard errors, so that few steps are needed.
    units = (1 / variances + np.r_[(traits**2).sum(axis=1), observed] / 4) ** -0.5

    def loss(steps: Array) -> tuple[float, Array]:
        moves = steps * units
        parameters = usual + moves
        factors = np.exp(np.minimum(np.einsum("t,ti->i", parameters[:3], traits), 300))
        offsets = log_prior + parameters[3:]
        scores = margins * factors
        scores += offsets[:, None]
        peaks = scores.max(axis=0)
        scores -= peaks
        chances = np.exp(np.maximum(scores, -700, out=scores), out=scores)
        totals = chances.sum(axis=0)
        shares = weights / totals
        slopes = np.einsum("ci,ci->i", chances, margins) * shares * factors
        expected = np.einsum("ci,i->c", chances, shares)
        gradient = np.append(np.einsum("ti,i->t", traits, slopes), expected - observed)
        value = (weights * (peaks + np.log(totals))).sum() - (observed * offsets).sum()
        return value + (moves**2 / variances).sum() / 2, (gradient + moves / variances) * units

    limits = [(None, None), (-4 / units[1], 4 / units[1]), (0, max(flattens, 1e-30) / units[2])]
    how = {"bounds": limits + [(None, None)] * k, "options": {"maxiter": 100, "gtol": 0.03}}
    steps = minimize(loss, np.zeros(k + 3), jac=True, method="L-BFGS-B", **how).x
    found, shifts = usual + steps * units, np.zeros(len(prior))
    shifts[live], flattening = found[3:], min(float(found[2]), 1.0) * flattens
    trust = exp(found[0] - (found[:3] * centres).sum())
    return Trust(shifts, trust, float(found[1]), least_spread, flattening)
