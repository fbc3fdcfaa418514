"""The model behind `WeightedTextNB`, and behind the text columns of `WeightedNB`.

`features` turns training texts into sparse rows, `fit` learns their weights, and `model` scores and
explains new texts.
"""
