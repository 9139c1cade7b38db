import html
import runpy
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot

from schuss.lab.demo import experiment_scripts, run_demo

EXAMPLES = Path(__file__).parents[2] / "examples"


def line_and_parabola(model, noise, **_):
    np.testing.assert_allclose(model.coef_, [[-2, 2], [1, -1]], atol=0.02)
    assert model.history_.loss[-1] == pytest.approx(2 * noise.var(), rel=0.1)


def gd_against_sgd(gd, sgd, **_):
    assert gd.epochs_to_near > 50 * sgd.epochs_to_near and gd.gap < sgd.gap


def five_optimisers(early, result, **_):
    assert list(early.table.epochs) == [30, 1, 1, 1, 1] and (early.table.loss > 0.5).all()
    assert set(result.table.status) == {"converged"}


def decision_boundaries(gd, sgd, **_):
    assert (gd.loss_history[-1], sgd.loss_history[-1]) == pytest.approx((0.01108, 0.003366), rel=0.005)
    assert gd.score_history[-1] == sgd.score_history[-1] == 1


def long_histories(slow, fast, gd, **_):
    assert len(gd) == 10_000 and fast[-1] < slow[-1] < gd[-1] / 4


def huge_rate_on_separable_data(result, **_):
    wild, calm = (np.linalg.norm(model.coef_) for model in result.models)
    assert list(result.table.score) == [1, 1] and wild > 50 * calm


def rate_too_large(large, small, **_):
    assert (large.status, small.status, round(small.loss, 4)) == ("oscillating", "converged", 0.2102)


def batch_size(small, large, **_):
    assert 6 < large / small < 8


def readme_picture(result, **_):
    assert (result.table.gap < 0.05 * result.table.loss).all()


def regularisation_path(result, **_):
    assert 0 < result.best_index < len(result) - 1 and not result.models[-1].coef_.any()


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda script: script.stem)
def test_an_example_shows_what_it_claims(script):
    """Its check is the function of the same name above, which gets the script's variables."""
    globals()[script.stem.lstrip("0123456789_")](**runpy.run_path(str(script)))
    assert pyplot.get_fignums()


def test_the_demo_reports_each_experiment_with_its_sentence_and_picture(tmp_path, capsys):
    run_demo(tmp_path / "demo.html")
    printed = capsys.readouterr().out
    sections = (tmp_path / "demo.html").read_text(encoding="utf-8").split("<section")[1:]
    assert len(sections) == 2 + len(experiment_scripts()) == 10 and "Breast cancer" in printed
    assert all("<img" in section for section in sections)
    for section in sections[2:]:
        finding = html.unescape(section.split('class="finding">')[1].split("</p>")[0])
        assert finding in printed and "nan" not in finding.split()
