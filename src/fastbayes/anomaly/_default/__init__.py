"""The model that `AnomalyDetector` uses when no `estimator` is given.

It keeps a reservoir of normal rows (`model`). A new row is preprocessed (`preprocessing`), and gets
four scores, called views (`views`), which are joined into one (`combination`). `fit` builds the
model from a history, and `stream` updates it batch by batch.
"""
