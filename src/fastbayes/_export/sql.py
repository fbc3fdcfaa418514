"""Write a `Formula` as a SQL query, by sqlglot.

The query is a chain of steps, each of which selects from the one before: the values, their bins,
the classes' scores, the highest score, the exponentials, and the answers. Users' names and levels
enter only as sqlglot's identifiers and literals, which it quotes.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from math import inf, isfinite, nextafter

from sqlglot import Dialect, exp

from .._data.columns import NUMBERS, Level
from .._tables.levels import PADDING
from .._types import Array
from .terms import (
    BOOLEANS,
    STRINGS,
    CorrelatedTerm,
    ExportedTerm,
    Formula,
    InputColumn,
    Intervals,
    LinearTerm,
    LookupTerm,
    Matches,
    NormalTerm,
)

Sql = exp.Expr
Step = dict[str, Sql]  # the columns that one step adds, by name

# PostgreSQL raises an error where EXP underflows, which is at about -745.
_LEAST_EXPONENT = -700.0
# These would otherwise paste a step's expressions into each of their uses, and so repeat the work.
_DIALECTS_THAT_INLINE = "postgres", "sqlite"
_TABLE_PARTS = "this", "db", "catalog"  # sqlglot's words for the parts of a name, from the last
_PREFIX = "fastbayes_"  # of the steps' names, so that none hides a user's table


def query_for(formula: Formula, table: Sequence[str], kept: Sequence[str], dialect: str) -> str:
    """Return the query that predicts `table`, and passes its `kept` columns on."""
    dialect = type(Dialect.get_or_raise(dialect)).__name__.lower()
    answers = _answers(formula)
    if taken := answers.keys() & set(kept):
        raise ValueError(f"keep has {taken.pop()!r}, which is also the name of a result.")
    if not (0 < len(table) <= len(_TABLE_PARTS) and all(table)):
        raise ValueError("table must be a name, such as 'loans' or 'risk.loans'.")

    folded_names = Counter(column.name.lower() for column in formula.columns)
    if dialect != "postgres" and (twins := [name for name, n in folded_names.items() if n > 1]):
        raise ValueError(
            f"The names of some columns, such as {twins[0]!r}, differ only in letter case, which "
            f"{dialect} ignores. Pass other names in columns."
        )

    # A column is qualified by its table's alias, or SQLite would take a wrong name for a string.
    inputs = [exp.column(_name(column.name), "source") for column in formula.columns]
    values: Step = {f"kept_{at}": exp.column(_name(name), "source") for at, name in enumerate(kept)}
    values |= {
        f"x_{at}": _value(inputs[at], formula.columns[at], dialect)
        for at in _columns_in_use(formula)
    }
    steps = {"values": values or {"one": _integer(1)}, **_later_steps(formula)}

    result = {name: exp.column(f"kept_{at}") for at, name in enumerate(kept)} | answers
    query = exp.select(*(exp.alias_(sql, _name(name), copy=False) for name, sql in result.items()))
    source: Sql = exp.Table(**dict(zip(_TABLE_PARTS, map(_name, table[::-1]), strict=False)))
    source = source.as_("source")
    for name, step in steps.items():
        earlier = [] if name == "values" else [exp.Star()]
        added = (exp.alias_(sql, alias, copy=False) for alias, sql in step.items())
        select = exp.select(*earlier, *added).from_(source, copy=False)
        is_materialized = dialect in _DIALECTS_THAT_INLINE or None
        query.with_(_PREFIX + name, select, materialized=is_materialized, copy=False)
        source = exp.table_(_PREFIX + name)
    text = query.from_(source, copy=False).sql(dialect, pretty=True, copy=False)
    if "\0" in text:
        raise ValueError("A name or a level has the character NUL, which SQL cannot hold.")
    return text


def _later_steps(formula: Formula) -> dict[str, Step]:
    """Return the steps between the values and the answers."""
    classes = range(len(formula.labels))
    steps: dict[str, Step] = {}
    if formula.normalises_rows:
        squares = [_square(_x(column)) for column in range(len(formula.columns))]
        length = exp.Sqrt(this=_sum(squares))
        steps["lengths"] = {"row_length": length}
    steps["bins"] = {f"bin_{at}": _bin(binning) for at, binning in enumerate(formula.binnings)}
    steps["scores"] = {f"score_{at}": _score(formula, at) for at in classes}
    steps["peak"] = {"peak": _balanced([exp.column(f"score_{at}") for at in classes], _greatest)}
    if formula.has_probabilities:
        steps["weights"] = {f"weight_{at}": _weight(at) for at in classes}
        steps["total"] = {"total": _sum([exp.column(f"weight_{at}") for at in classes])}
    return {name: step for name, step in steps.items() if step}


def _answers(formula: Formula) -> Step:
    """Return the label, which is the first of any that tie, and the probabilities."""
    labels = formula.labels.tolist()
    branches = [(exp.column(f"score_{at}"), _level(label)) for at, label in enumerate(labels)]
    answers = {"label": _case(branches, subject=exp.column("peak"))}
    for at, label in enumerate(labels if formula.has_probabilities else ()):
        answers[f"probability_{label}"] = _ratio(exp.column(f"weight_{at}"), exp.column("total"))
    return answers


def _columns_in_use(formula: Formula) -> list[int]:
    columns = {binning.column for binning in formula.binnings}
    for term in formula.terms:
        if isinstance(term, CorrelatedTerm):
            raise ValueError(
                "With full covariances, each row that has a missing value needs a matrix "
                "factorised, which SQL cannot do. Use to_onnx, or covariance_type='diag'."
            )
        if not isinstance(term, LookupTerm):
            columns.update(term.columns)
    return sorted(columns)


# The values and their bins.


def _value(given: Sql, column: InputColumn, dialect: str) -> Sql:
    """Return a column as text, as booleans or as doubles, with NULL where it is missing."""
    if column.holds == STRINGS:
        return exp.cast(given, "TEXT")
    if column.holds == BOOLEANS:
        return given
    if column.holds != NUMBERS:
        return _seconds(given, column, dialect)
    # NaN fails both tests, whether it is unordered or, as in PostgreSQL, above all numbers.
    number = exp.cast(given, "DOUBLE")
    return _case([((number <= 0).or_(-number < 0), number)])


def _seconds(time: Sql, column: InputColumn, dialect: str) -> Sql:
    """Return a duration in seconds, or a moment in seconds from 1970."""
    if dialect != "sqlite":
        return exp.cast(exp.TimeToUnix(this=time), "DOUBLE")
    if column.holds == "durations":
        raise ValueError(
            f"Column {column.name!r} holds durations, for which SQLite has no type and no unit. "
            "Fit the model on a number of seconds or days."
        )

    def part(letter: str) -> Sql:
        arguments = [exp.Literal.string(f"%{letter}"), time.copy()]
        return exp.cast(exp.Anonymous(this="STRFTIME", expressions=arguments), "DOUBLE")

    return part("s") + (part("f") - part("S"))  # whole seconds, and their fraction


def _bin(binning: Intervals | Matches) -> Sql:
    """Return the number of a row's bin."""
    x = _x(binning.column)
    if isinstance(binning, Intervals):
        found = _search(x, binning.lower_edges.tolist(), binning.bins.tolist())
    else:
        found = _match(x, binning)
    return _case([(x.is_(exp.null()), _integer(binning.missing_bin))], found)


def _search(x: Sql, lower_edges: list[float], bins: list[int]) -> Sql:
    """Return the bin of the first edge that x is under, or else the last bin."""
    tests = [_is_under(x, edge) for edge in lower_edges]
    return _case(list(zip(tests, map(_integer, bins), strict=False)), _integer(bins[-1]))


def _is_under(x: Sql, edge: float) -> Sql:
    """Return x < edge. It is also x <= the number before, which may be finite or much shorter."""
    before = nextafter(edge, -inf)
    if isfinite(before) and (edge == inf or len(repr(before)) < len(repr(edge))):
        return x <= _exact(before)
    return x < _exact(edge)


def _match(x: Sql, binning: Matches) -> Sql:
    """Return the bin of the level that x equals, or else that it spells in another way."""
    if cycle := binning.cycle:
        steps = exp.Floor(this=_ratio(x, _number(cycle.step))) + cycle.first
        laps = exp.Floor(this=_ratio(exp.paren(steps), _number(cycle.length)))
        x = exp.paren(steps - laps * cycle.length)
    otherwise = _integer(binning.other_bin)
    if binning.folded_bins:
        folded = exp.Lower(this=exp.Trim(this=x.copy(), expression=exp.Literal.string(PADDING)))
        otherwise = _case(_level_branches(binning.folded_bins), otherwise, subject=folded)
    return _case(_level_branches(binning.bins), otherwise, subject=x.copy())


def _level_branches(bins: Mapping[Level, int] | Mapping[str, int]) -> list[tuple[Sql, Sql]]:
    return [(_level(level), _integer(own_bin)) for level, own_bin in bins.items()]


# The scores.


def _score(formula: Formula, class_index: int) -> Sql:
    """Return one class's offset plus its terms."""
    read = _unit_x if formula.normalises_rows else _x
    parts = [part for term in formula.terms for part in _parts(term, class_index, read)]
    if formula.skips_missing:
        parts = [exp.Coalesce(this=part, expressions=[_integer(0)]) for part in parts]
    return _sum([exp.cast(_number(formula.offsets[class_index]), "DOUBLE"), *parts])


def _parts(term: ExportedTerm, at: int, read: Callable[[int], Sql]) -> Iterator[Sql]:
    """Yield the summands of a term for the class `at`. One is NULL if it has nothing to add."""
    if isinstance(term, LookupTerm) and term.scores[..., at].any():
        yield exp.cast(_lookup(term.binnings, term.scores[..., at]), "DOUBLE", copy=False)
    elif isinstance(term, LinearTerm):
        for index, x in enumerate(map(read, term.columns)):
            if term.threshold is not None:
                edge = _exact(term.threshold)
                x = _case([(x > edge, _integer(1)), (x <= edge, _integer(0))])
            if term.origins is not None:
                x = x - _number(term.origins[index])
            part = x * _number(term.slopes[at, index])
            intercept = term.intercepts[at, index]
            yield part + _number(intercept) if intercept else part
    elif isinstance(term, NormalTerm):
        for index, x in enumerate(map(read, term.columns)):
            x = exp.Ln(this=x) if term.takes_logarithms else x
            scaled = (x - _number(term.means[at, index])) * _number(term.scales[at, index])
            yield exp.paren(_number(term.log_norms[at, index]) - _square(scaled))


def _lookup(binnings: Sequence[int], scores: Array) -> Sql:
    """Return the score in a row's cell, by a CASE for each axis. It is NULL for a score of 0."""
    if not binnings:
        return _number(float(scores))
    first, *others = binnings
    branches = [
        (_integer(own_bin), _lookup(others, line))
        for own_bin, line in enumerate(scores)
        if line.any()
    ]
    return _case(branches, subject=exp.column(f"bin_{first}"))


def _weight(class_index: int) -> Sql:
    """Return exp(score - peak)."""
    excess = exp.column(f"score_{class_index}") - exp.column("peak")
    return _case([(excess < _number(_LEAST_EXPONENT), _integer(0))], exp.Exp(this=excess))


# Small pieces of SQL.


def _x(column: int) -> Sql:
    return exp.column(f"x_{column}")


def _unit_x(column: int) -> Sql:
    """Return a value over its row's length. A row of zeros stays as it is."""
    length = exp.column("row_length")
    return _case([(length.eq(0), _integer(0))], _ratio(_x(column), length))


def _name(text: str) -> exp.Identifier:
    return exp.Identifier(this=str(text), quoted=True)


def _integer(value: int) -> Sql:
    return exp.Literal.number(value)


def _number(value: float) -> Sql:
    """Return a literal with an exponent, which DuckDB takes as a double and not as a decimal."""
    text = repr(float(value))
    return exp.Literal.number(text if "e" in text else f"{text}e0")


def _exact(value: float) -> Sql:
    """Return a literal for a comparison. SQLite may misread 17 digits by one bit, but not 19."""
    is_exact_when_short = Decimal(repr(value)) == Decimal(value)
    return _number(value) if is_exact_when_short else exp.Literal.number(f"{value:.18e}")


def _level(level: object) -> Sql:
    if isinstance(level, float):
        return _exact(level) if isfinite(level) else exp.cast(exp.convert(str(level)), "DOUBLE")
    return exp.convert(level)


def _case(
    branches: Sequence[tuple[Sql, Sql]], default: Sql | None = None, subject: Sql | None = None
) -> Sql:
    """Return CASE `subject` WHEN ... THEN ... ELSE `default` END."""
    if not branches:
        return default or exp.null()
    ifs = [exp.If(this=test, true=result) for test, result in branches]
    return exp.Case(this=subject, ifs=ifs, default=default)


def _ratio(above: Sql, below: Sql) -> Sql:
    return exp.Div(this=above, expression=below, typed=True)  # both are doubles already


def _square(base: Sql) -> Sql:
    return exp.Pow(this=base, expression=_integer(2))


def _greatest(first: Sql, second: Sql) -> Sql:
    return exp.Greatest(this=first, expressions=[second], ignore_nulls=True)


def _add(first: Sql, second: Sql) -> Sql:
    return exp.Add(
        this=first, expression=exp.Paren(this=second) if type(second) is exp.Add else second
    )


def _sum(parts: Sequence[Sql]) -> Sql:
    return _balanced(parts, _add)


def _balanced(parts: Sequence[Sql], join: Callable[[Sql, Sql], Sql]) -> Sql:
    """Join expressions as a balanced tree, because databases limit an expression's depth."""
    if len(parts) == 1:
        return parts[0]
    middle = (len(parts) + 1) // 2
    return join(_balanced(parts[:middle], join), _balanced(parts[middle:], join))
