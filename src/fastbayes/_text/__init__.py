"""The model behind `TextNB`. A *term* is a word, or a run of words or characters.

- `reader` turns raw texts into weighted counts of terms.
- `term_counts` keeps each class's counts, in layers that make small updates cheap.
- `model` turns those counts into distributions, and `scoring` scores new texts with them.
- `leave_one_out` scores a sample of the training texts as if each had not been learned.
- `calibration` chooses the smoothing and calibrates the probabilities from those scores.

`weighted` is the model behind `WeightedTextNB`, which shares the reader.
"""
