"""The model behind `WeightedNB`: a generalised additive model whose terms are look-up tables.

Start with `fit`, which describes the algorithm. The modules share these words:

- A *code* is the number of a value's level or fine bin, as the table's reader gives it.
- An *aspect* is a second reading of a column: a time's hour or weekday, or a number as a level.
- An *axis* is a column whose values have been gathered into bins.
- A *term* is a table of scores over one axis, or over a pair of axes.
- A *cell* is one entry of a term's table: a bin, or a pair of bins.
- The *width* is the number of scores in a cell: one for two classes, and else one for each class.
- A *basis* is a set of functions over an axis' bins. A term's table is a weighted sum of them, and
  those weights are the *coefficients* that the fit learns.
"""
