"""Tables whose columns are of several kinds: their schema, their encoding and their density."""
