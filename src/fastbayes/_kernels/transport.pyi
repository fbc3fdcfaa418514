from .._types import Array

class Transport:
    def __init__(
        self,
        rows: Array,
        clusters: Array,
        costs: Array,
        prices: Array,
        n_rows: int,
        size_min: int,
        size_max: int,
    ) -> None: ...
    def solve(self) -> tuple[Array, Array, Array, Array]: ...
