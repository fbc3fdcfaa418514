import datetime
import io
import json
import os
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from families import Exponential
from subjects import answers, assert_same, blobs, counts, table

import fastbayes
from fastbayes import load, save
from fastbayes._io.archive import read_archive, write_archive


@pytest.fixture
def path(tmp_path):
    save(fastbayes.CategoricalNB().fit(*counts(20, 2)), tmp_path / "model.bin")
    return tmp_path / "model.bin"


def forge(path, change):
    """With a digest that matches."""
    with path.open("rb") as file:
        header, arrays = read_archive(file)
    change(header, arrays)
    with path.open("wb") as file:
        write_archive(file, header, arrays)


def test_it_is_a_plain_npz_at_exactly_the_path(path):
    assert os.listdir(path.parent) == ["model.bin"]
    with np.load(path, allow_pickle=False) as archive:
        assert json.loads(dict(archive)["header"].tobytes())["version"] == 3


@pytest.mark.parametrize(
    "labels",
    [
        [True, False],
        [2.0, 5.0],
        np.int8([3, 1]),
        np.array(["é\0", "b"], object),
        np.array(["2020", "2021"], "M8"),
    ],
    ids=repr,
)
def test_labels_levels_and_names_keep_their_types(labels, path):
    names = ["a", 3, (1, "b"), datetime.date(2020, 1, 1), pd.Timestamp("2021")]
    rows = [
        dict(zip(names, row, strict=True))
        for row in ([True, 1, "1", 0.5, "x"], [False, 2, "", 1, "y"])
    ]
    kinds = dict.fromkeys(names, "categorical")
    model = fastbayes.MixedNB(column_kinds=kinds).fit(rows, labels)
    save(model, path)
    loaded = load(path)
    assert repr(loaded.classes_) == repr(model.classes_)
    assert repr(vars(loaded._state.model.family.schema)["levels"]) == repr(
        model._state.model.family.schema.levels
    )
    assert repr(loaded.column_kinds_) == repr(kinds)


@pytest.mark.filterwarnings("ignore:The best size is max_components")
def test_arguments_of_every_form(path):
    X, y = table()
    models = [
        fastbayes.MixedNB(class_prior=pd.Series([5, 3, 2], [2, 0, 1])).fit(X, y),
        fastbayes.Mixture(
            "auto", max_components=2, n_init=1, random_state=np.random.RandomState(0)
        ).fit(X),
        fastbayes.AnomalyDetector(
            0.1, estimator=fastbayes.Mixture(2, n_init=1), random_state=0
        ).fit(X),
    ]
    for model in models:
        save(model, path)
        assert_same(answers(load(path).fit(X, y), X), answers(model.fit(X, y), X))


@pytest.mark.parametrize("kind", [Exponential, Exponential()])
def test_a_users_family_must_be_passed(kind, path):
    X, y = counts()
    model = fastbayes.MixedNB(column_kinds={0: kind}).fit(X, y)
    save(model, path)
    with pytest.raises(ValueError, match="'Exponential'. Pass"):
        load(path)
    assert_same(answers(load(path, families=[Exponential]), X), answers(model, X))


def test_code_is_not_saved(path):
    before = path.read_bytes()
    with pytest.raises(TypeError, match="no code"):
        save(fastbayes.KMeans(2, init=lambda X, k, random_state: X[:k]).fit(blobs()[0]), path)
    assert path.read_bytes() == before


def test_file_objects_are_used_from_where_they_stand():
    model, file = fastbayes.GaussianNB().fit(*blobs()), io.BytesIO()
    file.write(b"before")
    save(model, file)
    file.seek(6)
    assert_same(answers(load(file), blobs()[0]), answers(model, blobs()[0]))


@pytest.mark.skipif(not hasattr(os, "chown"), reason="needs owners")
def test_a_file_keeps_its_group_and_mode_and_its_folder_is_synced(path, monkeypatch):
    groups = [54321] if os.geteuid() == 0 else os.getgroups()
    group = next((it for it in groups if it != path.stat().st_gid), path.stat().st_gid)
    os.chown(path, -1, group)
    path.chmod(0o640)
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append(os.fstat(file).st_ino))
    save(load(path), path)
    assert (path.stat().st_gid, path.stat().st_mode & 0o777) == (group, 0o640)
    assert synced == [path.stat().st_ino, path.parent.stat().st_ino]


def test_a_full_disk_leaves_the_old_file(path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="space"):
        save(fastbayes.GaussianNB().fit(*blobs()), path)
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, [path.name])


def test_every_truncation_is_named(path):
    whole = path.read_bytes()
    for size in range(0, len(whole), 23):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="truncated"):
            load(path)


def test_a_changed_byte_is_refused_or_changes_nothing(path):
    whole, expected = path.read_bytes(), pickle.dumps(load(path).predict_proba([[1, 2]]))
    for at in range(0, len(whole), 5):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :])
        try:
            outcome = pickle.dumps(load(path).predict_proba([[1, 2]]))
        except ValueError as error:
            outcome = expected if "The model file is" in str(error) else error
        assert outcome == expected


def rewrite(path, **members):
    with np.load(path) as archive:
        members = {name: members[name] if name in members else archive[name] for name in archive}
    with path.open("wb") as file:
        np.savez(file, **members)


def test_altered_foreign_and_newer_files(path):
    rewrite(path, **{"1": np.ones(3)})
    with pytest.raises(ValueError, match="altered.*digest"):
        load(path)
    rewrite(path, **{"1": np.array([print], object)})
    with pytest.raises(ValueError, match="altered.*pickle"):
        load(path)
    rewrite(
        path,
        **{"1": np.ones(3)},
        header=np.frombuffer(b'{"format": "fastbayes", "version": 4}', np.uint8),
    )
    with pytest.raises(ValueError, match="newer"):
        load(path)
    other = io.BytesIO()
    np.savez(other, x=1)
    for contents in pickle.dumps(fastbayes.KMeans()), other.getvalue():
        path.write_bytes(contents)
        with pytest.raises(ValueError, match="foreign"):
            load(path)


@pytest.mark.parametrize("is_bomb", [False, True])
def test_declared_sizes_are_checked_first(path, is_bomb):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "u1", "fortran_order": False, "shape": (2**40,)}
    )
    with zipfile.ZipFile(
        path, "w", zipfile.ZIP_DEFLATED if is_bomb else zipfile.ZIP_STORED
    ) as archive:
        archive.writestr("header.npy", header.getvalue() + bytes(is_bomb * 10**7))
    with pytest.raises(ValueError, match="oversized"):
        load(path)


@pytest.mark.parametrize(
    "change", [lambda a: a[1:], lambda a: a[..., None], lambda a: a.astype("U5")]
)
def test_forged_shapes_are_refused(path, change):
    whole = path.read_bytes()
    for at in range(1, 6):
        path.write_bytes(whole)
        forge(
            path,
            lambda header, arrays, at=at: arrays.__setitem__(at, change(np.atleast_1d(arrays[at]))),
        )
        with pytest.raises(ValueError, match="altered"):
            load(path)


def test_a_file_that_takes_only_part_of_each_write():
    class Slow(io.RawIOBase):
        taken = b""

        def write(self, data):
            self.taken += bytes(data)[:100]
            return min(len(data), 100)

    model, X = fastbayes.GaussianNB().fit(*blobs()), blobs()[0]
    save(model, file := Slow())
    assert_same(answers(load(io.BytesIO(file.taken)), X), answers(model, X))


def test_a_mount_that_refuses_to_change_permissions(path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(1, "not permitted")

    for name in "chmod", "utime":
        monkeypatch.setattr(os, name, refuse)
    save(fastbayes.GaussianNB(), path)
    assert type(load(path)) is fastbayes.GaussianNB


@pytest.mark.parametrize(
    "names",
    [
        pd.interval_range(0, 2),
        pd.period_range("2020-01", periods=2, freq="M"),
        pd.to_timedelta([1, 2], "D"),
    ],
    ids=type,
)
def test_pandas_own_types_as_column_names(names, path):
    X, y = counts(d=2)
    model = fastbayes.MixedNB().fit(pd.DataFrame(X, columns=names), y)
    save(model, path)
    assert list(load(path).column_kinds_) == list(names)
