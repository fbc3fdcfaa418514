"""Each example runs from another folder, and prints what it should."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fastbayes

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def output_of(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr("sys.argv", [name, *arguments])
        runpy.run_path(EXAMPLES / name, run_name="__main__")
        return capsys.readouterr().out

    return output_of


def test_quickstart(run):
    output = run("quickstart.py")
    assert min(map(float, re.findall(r"0\.\d+", output))) > 0.6
    assert fastbayes.build_info()["simd"] in output


def test_play_tennis_gives_mitchells_figures(run):
    output = run("play_tennis.py")
    assert "P(no) P(today | no) = 0.0206" in output
    assert "P(yes) P(today | yes) = 0.0053" in output


def test_galtons_children_are_two_groups(run):
    output = run("galton_heights.py")
    assert "BIC with 2 Gaussians" in output
    means = sorted(map(float, re.findall(r"about ([\d.]+) inches", output)))
    assert means == pytest.approx([64.1, 69.2], abs=0.7)  # the women's and the men's


def test_colour_quantisation(run, tmp_path):
    run("colour_quantisation.py", "--colours", "5")
    assert len(Image.open(tmp_path / "quantised.png").convert("RGB").getcolors()) == 5
    with pytest.raises(SystemExit):  # it never overwrites
        run("colour_quantisation.py", "quantised.png", "--colours", "2")


def test_languages(run):
    assert "8 of 8 new sentences" in run("languages.py")
    assert run("languages.py", "Wo ist der nächste Bahnhof?").startswith("German")


def test_weather(run):
    fixed, following = map(float, re.findall(r"flags ([\d.]+)%", output := run("weather.py")))
    assert fixed > 30
    assert 0.5 < following < 2
    assert "is flagged: pressure" in output


def test_territories(run, tmp_path):
    assert "Equal sizes: 586 to 586 houses" in run("territories.py", "--territories", "5")
    with Image.open(tmp_path / "territories.png") as picture:
        assert picture.size == (1000, 440)


@pytest.mark.filterwarnings("ignore:builtin type .* has no __module__:DeprecationWarning")
def test_vector_index_is_as_good_as_that_of_faiss(run, tmp_path):
    pytest.importorskip("faiss")
    np.save(tmp_path / "vectors.npy", np.random.default_rng(0).normal(size=(11_000, 16)))
    output = run("vector_index.py", "vectors.npy", "--lists", "32", "--bytes", "8")
    ours, theirs = map(float, re.findall(r"at 10 is ([\d.]+)", output))
    assert ours > theirs - 0.02 > 0.5


def test_loan_card(run):
    pytest.importorskip("sqlglot")
    output = run("loan_card.py")
    full, short = np.array(re.findall(r"has (\d+) rows, AUC ([\d.]+)", output), float)
    assert short[0] <= 1 + 6 * 13 < full[0]
    assert short[1] > full[1] - 0.02
    assert float(re.search(r"at most (\S+)\.", output)[1]) < 1e-12


def test_survey_classes(run, tmp_path):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    output = run("survey_classes.py")
    pyplot.close("all")
    assert "3 classes against 2" in output
    assert "p = 0.01" in output
    assert (tmp_path / "classes.png").exists()
