"""Weigh several sources of evidence against each other, by multinomial logistic regression.

    score[class] = offset[class] + shift[class] + Σ_source factor[source] · evidence[source, class]

With one source, this is the calibration of Platt (1999), for any number of classes.
"""

import numpy as np
from scipy.optimize import minimize

from ._types import Array

_MAX_ITERATIONS = 60  # a backstop. A fit takes about 10 to 25.
_LEAST_GAIN = 1e-7  # the share of the loss that a step must gain


def fit_blend(
    evidence: Array,
    offsets: Array,
    labels: Array,
    weights: Array,
    typical_factor: float,
    factor_range: tuple[float, float],
) -> tuple[Array, Array]:
    """Return the factors and the shifts that best predict the labels, whose weights count rows.

    `evidence` has the shape (n_sources, n_rows, n_classes). The factors have Gaussian priors about
    `typical_factor`, and the shifts about 0, all with a variance of 1.
    """
    n_sources, n_rows, n_classes = evidence.shape
    by_class = np.ascontiguousarray(evidence.transpose(0, 2, 1))  # so that sums run along rows
    by_class -= by_class.mean(axis=1, keepdims=True)
    class_weights = np.bincount(labels, weights, n_classes)
    own_evidence = np.einsum("si,i->s", by_class[:, labels, np.arange(n_rows)], weights)
    observed = np.append(own_evidence, class_weights)
    means = np.append(np.full(n_sources, typical_factor), np.zeros(n_classes))
    # The search goes in units of about each parameter's standard error.
    information = np.einsum("sci,sci,i->s", by_class, by_class, weights) / n_classes
    units = 1 / np.sqrt(1 + 0.2 * np.append(information, class_weights))

    def loss_and_gradient(position: Array) -> tuple[float, Array]:
        deviations = units * position
        parameters = means + deviations
        scores = np.einsum("s,sci->ci", parameters[:n_sources], by_class)
        scores += (offsets + parameters[n_sources:])[:, None]
        peaks = scores.max(axis=0)
        shares = np.exp(scores - peaks)
        totals = shares.sum(axis=0)
        shares *= weights / totals
        expected = np.append(np.einsum("sci,ci->s", by_class, shares), shares.sum(axis=1))
        loss = (weights * (peaks + np.log(totals))).sum() - (observed * parameters).sum()
        loss += np.square(deviations).sum() / 2
        return float(loss), units * (expected - observed + deviations)

    lowest, highest = np.subtract.outer(factor_range, typical_factor)[:, None] / units[:n_sources]
    bounds = [*zip(lowest, highest, strict=True), *[(None, None)] * n_classes]
    options = {"maxiter": _MAX_ITERATIONS, "ftol": _LEAST_GAIN}
    start = np.zeros(len(means))
    best = minimize(loss_and_gradient, start, jac=True, bounds=bounds, options=options).x
    factors, shifts = np.split(means + units * best, [n_sources])
    return factors.clip(*factor_range), shifts
