"""k-means on mini-batches, for `MiniBatchKMeans` and for `KMeans(algorithm="approximate")`.

Read the modules in this order:

- `approximate` has the approximate fit, and `schedule` its batch size and rates.
- `batches` draws the batches, and sums what each says about the centres.
- `running_centres` updates the centres from those sums, and revives those of little use.
- `search` finds the nearest centres quickly, where a label may be slightly wrong.
- `relocation` repairs the centres afterwards, with passes over all the rows.
"""
