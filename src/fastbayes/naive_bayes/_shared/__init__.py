"""What the classifiers share. Their base classes build on one another:

- `BayesClassifier` (in `classifier`) predicts and explains.
- `NaiveBayes` (in `base`) adds learning by counting, and `CountingNB` (in `unlearning`) undoes it.
- `ArrayNB` (in `on_arrays`) and `TableClassifier` (in `on_tables`) each read one form of input.
- `DiscreteNB` (in `discrete`) adds the smoothing and the prior of the classifiers of counts.
"""
