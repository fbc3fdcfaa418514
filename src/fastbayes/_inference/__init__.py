"""Standard errors, stability and tests for mixtures and k-means, all by refitting many times.

`bootstrap` and `likelihood_ratio` hold the statistics. They reach a model only through a refitter
(`refitters`), and get their resamples and their threads from `resampling`.
"""
