"""`run(model, rows)` gives an exported model's labels and probabilities, from a real engine."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastbayes


def as_frame(rows):
    if isinstance(rows, pd.DataFrame):
        return rows
    return pd.DataFrame(np.asarray(rows, np.float64)).add_prefix("x")


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


@pytest.fixture(scope="session")
def postgres():
    """A server of our own, which listens only on a socket in its folder."""
    is_installed = shutil.which("pg_ctl") and find_spec("psycopg")
    if not is_installed and not os.environ.get("FASTBAYES_TEST_POSTGRES"):
        pytest.skip("needs psycopg, and PostgreSQL's pg_ctl on the PATH")
    import psycopg

    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        data = Path(folder, "data")

        def control(*arguments):
            command = ["pg_ctl", "--silent", "--pgdata", data, *arguments]
            subprocess.run(command, check=True, user=user, cwd=folder)

        control("init", "-o", "--username=test --auth=trust --encoding=UTF8 --locale=C --no-sync")
        control("start", "--log", data / "log", "-o", f"-k {folder} -c listen_addresses= -F")
        try:
            with psycopg.connect(host=folder, user="test", dbname="postgres") as connection:
                connection.autocommit = True
                yield connection
        finally:
            control("stop", "--mode", "immediate")


def in_sqlite(query, frame, table):
    with closing(sqlite3.connect(":memory:")) as connection:
        frame.to_sql(table, connection, index=False)
        return pd.read_sql(query, connection)


def in_duckdb(query, frame, table):
    with pytest.importorskip("duckdb").connect() as connection:
        connection.register("given", frame)
        connection.execute(f"CREATE TABLE {quoted(table)} AS SELECT * FROM given")
        return connection.execute(query).df()


def in_postgres(connection, query, frame, table):
    """Missing floats are stored as NaN, which the other databases test as NULL."""
    types = {"f": "FLOAT8", "i": "INT8", "b": "BOOL", "M": "TIMESTAMP", "m": "INTERVAL"}
    columns = []
    for name, column in frame.items():
        zone = "TZ" if isinstance(column.dtype, pd.DatetimeTZDtype) else ""
        columns.append(f"{quoted(name)} {types.get(column.dtype.kind, 'TEXT')}{zone}")
    stays = frame.notna() | (frame.dtypes == np.float64)
    with connection.transaction(force_rollback=True), connection.cursor() as cursor:
        cursor.execute(f"CREATE TABLE {quoted(table)} ({', '.join(columns)})")
        with cursor.copy(f"COPY {quoted(table)} FROM STDIN") as copy:
            for row in frame.astype(object).where(stays, None).itertuples(index=False):
                copy.write_row(row)
        cursor.execute(query)
        return pd.DataFrame(cursor.fetchall(), columns=[it.name for it in cursor.description])


@pytest.fixture(params=["sqlite", "duckdb", "postgres"])
def select(request):
    """`select(model, rows)` is the result of the model's query, as a frame."""
    pytest.importorskip("sqlglot")
    return selector(request, request.param)


def selector(request, dialect):
    def select(model, rows, table="loans", **arguments):
        query = fastbayes.to_sql(model, table, dialect=dialect, **arguments)
        if dialect == "postgres":
            return in_postgres(request.getfixturevalue("postgres"), query, as_frame(rows), table)
        return {"sqlite": in_sqlite, "duckdb": in_duckdb}[dialect](query, as_frame(rows), table)

    select.dialect = dialect
    return select


def in_onnx_runtime(model, rows):
    exported = fastbayes.to_onnx(model)
    pytest.importorskip("onnx").checker.check_model(exported, full_check=True)
    session = pytest.importorskip("onnxruntime").InferenceSession(exported.SerializeToString())
    feed = {}
    for given in session.get_inputs():
        if given.name == "X":
            feed["X"] = np.asarray(rows, np.float32 if "float" in given.type else np.float64)
            continue
        column = as_frame(rows)[given.name]
        if column.dtype.kind == "M":
            column = column - pd.Timestamp(0, tz=column.dt.tz)
        if column.dtype.kind == "m":
            column = column.dt.total_seconds()
        is_text = "string" in given.type
        feed[given.name] = column.to_numpy(object if is_text else np.float64, na_value=np.nan)
    labels, *probabilities = session.run(None, feed)
    return labels, probabilities[0] if probabilities else None


@pytest.fixture
def run_onnx():
    pytest.importorskip("onnx")
    return in_onnx_runtime


@pytest.fixture(params=["sqlite", "duckdb", "postgres", "onnx"])
def run(request):
    if request.param == "onnx":
        return request.getfixturevalue("run_onnx")
    pytest.importorskip("sqlglot")

    def run(model, rows):
        result = selector(request, request.param)(model, rows)
        labels = result.pop("label").to_numpy()
        return labels, result.to_numpy(np.float64) if result.shape[1] else None

    run.dialect = request.param
    return run
