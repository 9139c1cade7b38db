"""Fits that are broken off and resumed. The command line's tests kill a real process."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import schuss
from schuss import Adam, Checkpoint, LinearRegression, LogisticRegression

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(600, 4)) * [1, 3, 1, 0.3]
Y = (X @ [1, 0.3, -1, 0] + RANDOM.logistic(size=600) > 0).astype(int)
HELD_OUT = X[:100] + 0.3, Y[:100]


class Crash(Checkpoint):
    """Ends the fit right after its second save."""

    saves = 0

    def save(self, run):
        super().save(run)
        self.saves += 1
        if self.saves == 2:
            raise KeyboardInterrupt


@pytest.fixture
def path(tmp_path):
    return tmp_path / "checkpoint.json"


def broken_off(model, path, *data, **options):
    with pytest.raises(KeyboardInterrupt):
        model.fit(*data, **options, checkpoint=Crash(path, every=0))
    return model


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("validation", [None, HELD_OUT], ids=["", "validation"])
@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer": "sgd", "tol": 1e-5},
        {"optimizer": "gd", "learning_rate": 0.05},
        {"optimizer": Adam(beta1=0.8), "learning_rate": 0.001, "schedule": "cosine", "l2": 0.01},
        {"optimizer": "momentum", "learning_rate": 0.01, "schedule": lambda epoch: 0.99**epoch},
    ],
    ids=["sgd", "gd", "adam", "momentum"],
)
def test_a_rule_resumes_to_the_same_bits(settings, validation, path):
    unbroken = LogisticRegression(**settings, max_epochs=60).fit(X, Y, validation=validation)
    model = broken_off(LogisticRegression(**settings, max_epochs=60), path, X, Y, validation=validation)
    model.fit(X, Y, validation=validation, checkpoint=(checkpoint := Checkpoint(path)))
    assert 0 < checkpoint.resumed_at < len(model.history_)
    assert_array_equal(model.coef_, unbroken.coef_)
    assert_array_equal(model.history_.loss, unbroken.history_.loss)
    assert model.history_.status == unbroken.history_.status


def test_auto_resumes_to_the_same_optimum(path):
    model = broken_off(LogisticRegression(), path, X, Y)
    assert schuss.load(path).predict(X).shape == Y.shape
    model.fit(X, Y, checkpoint=(checkpoint := Checkpoint(path)))
    assert checkpoint.resumed_at == 2
    unbroken = LogisticRegression().fit(X, Y)  # its steps differ, since a file holds no curvature
    assert_allclose(model.coef_, unbroken.coef_, rtol=1e-6)
    assert model.history_.loss[-1] == pytest.approx(unbroken.history_.loss[-1], rel=1e-12)


def test_a_stream_resumes_and_a_changed_file_is_refused(path, tmp_path):
    frame = pd.DataFrame(X).assign(y=Y)
    for number in range(3):
        frame[number::3].to_csv(tmp_path / f"{number}.csv", index=False)

    def rows():
        return schuss.scan(tmp_path / "*.csv", "y", memory="10kB")

    model = broken_off(LogisticRegression("adam", max_epochs=12, tol=None), path, rows())
    resumed = model.fit(rows(), checkpoint=Checkpoint(path)).coef_
    assert_array_equal(resumed, model.fit(rows()).coef_)
    frame[:50].to_csv(tmp_path / "0.csv", index=False)
    with pytest.raises(ValueError, match="differs in data"):
        model.fit(rows(), checkpoint=Checkpoint(path))


@pytest.mark.parametrize(
    ("model", "given", "words"),
    [
        (LogisticRegression(l2=1e-3), {}, "differs in l2"),
        (LinearRegression(), {}, "differs in family"),
        (LogisticRegression(), {"X": np.where(X[300, 2] == X, 0, X)}, "differs in data"),
        (LogisticRegression(), {"y": Y + 1}, "differs in data"),
        (LogisticRegression(), {"sample_weight": 1 + Y}, "differs in data"),
        (LogisticRegression(), {"validation": HELD_OUT}, "differs in validation data"),
        (LogisticRegression(random_state=None), {}, "random_state"),
    ],
)
def test_another_fit_is_refused_and_the_file_stays(model, given, words, path):
    broken_off(LogisticRegression(), path, X, Y)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=words):
        model.fit(**{"X": X, "y": Y} | given, checkpoint=Checkpoint(path))
    assert path.read_bytes() == before


def test_a_file_that_is_no_checkpoint_is_not_overwritten(path):
    schuss.save(LogisticRegression().fit(X, Y), path)
    with pytest.raises(ValueError, match="no checkpoint"):
        LogisticRegression().fit(X, Y, checkpoint=Checkpoint(path))
    path.write_text("my notes")
    with pytest.raises(ValueError, match="not a Schuss model"):
        LogisticRegression().fit(X, Y, checkpoint=Checkpoint(path))
    assert path.read_text() == "my notes"


def test_saves_are_spaced_out(path):
    LogisticRegression().fit(X, Y, checkpoint=Checkpoint(path, every=1e6))
    assert len(schuss.load(path).history_) == 1
