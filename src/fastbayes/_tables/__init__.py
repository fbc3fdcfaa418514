"""Model tables whose columns are of several kinds: their schema, encoding and density.

`reader` finds a table's `Schema`, which sorts the columns into *groups*, one for each kind (see
`kinds`). `encoding` turns the table into a matrix for each group. `statistics` and `distribution`
then treat the table as a product of its groups.
"""
