"""A user's own distribution."""

import numpy as np

from fastbayes import Family


class Exponential(Family):
    def statistics(self, x):
        return x

    def estimate(self, means):
        return {"rate": 1 / means[0]}

    def log_density(self, x, rate):
        return np.where(x >= 0, np.log(rate) - rate * x, -np.inf)

    def sample(self, n, random, rate):
        return random.exponential(1 / rate, n)
