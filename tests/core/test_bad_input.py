"""Bad input gets an error that names the cause and the place, and a fitted model survives it."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from problems import fixed, make
from sklearn.exceptions import NotFittedError

import schuss
from schuss import HuberRegression, LinearRegression, LogisticRegression, PoissonRegression

X, Y = make("logistic").X, make("logistic").y
SOLVERS = {"auto": {}, "chosen rate": {"optimizer": "sgd"}, "given rate": {"optimizer": "sgd", **fixed()}}
every_solver = pytest.mark.parametrize("settings", SOLVERS.values(), ids=list(SOLVERS))


def with_value(array, place, value):
    array = np.array(array, float)
    array[place] = value
    return array


def with_index(index):
    matrix = sp.csr_array(X)
    matrix.indices[4 * 77 + 1] = index
    return matrix


ONES = np.ones(len(Y))
BAD_DATA = {
    "NaN at row 432, column 2": {"X": with_value(X, (432, 2), np.nan)},
    "infinity at row 5, column 0": {"X": with_value(X, (5, 0), -np.inf)},
    "NaN at row 599, column 3": {"X": sp.csr_array(with_value(X, (599, 3), np.nan))},
    "NaN at row 8, column 1": {"X": with_value(X, (8, 1), np.nan), "sample_weight": with_value(ONES, 8, 0)},
    "y contains NaN at row 17": {"y": with_value(Y, 17, np.nan)},
    "sample_weight contains infinity at row 3": {"sample_weight": with_value(ONES, 3, np.inf)},
    "offset contains NaN at row 9": {"offset": with_value(ONES, 9, np.nan)},
    r"negative \(-1.0\) at row 40": {"sample_weight": with_value(ONES, 40, -1)},
    "at least one non-zero": {"sample_weight": 0 * ONES},
    r"600 rows, but y has the shape \(599,\)": {"y": Y[1:]},
    r"sample_weight has the shape \(3,\)": {"sample_weight": ONES[:3]},
    "offset has 2 columns": {"offset": X[:, :2]},
    "0 sample": {"X": X[:0], "y": Y[:0]},
    "column index 4 in row 77": {"X": with_index(4)},
    "column index -1 in row 77": {"X": with_index(-1)},
    "requires y": {"y": None},
}


@every_solver
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("words", BAD_DATA)
def test_bad_data_is_named_and_the_model_stays(words, method, settings):
    model = LogisticRegression(**settings).fit(X, Y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=words):
        getattr(model, method)(**{"X": X, "y": Y} | BAD_DATA[words])
    assert pickle.dumps(model) == before


@every_solver
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_failed_first_fit_leaves_nothing(method, settings):
    model = LogisticRegression(**settings)
    with pytest.raises(ValueError, match="NaN"):
        getattr(model, method)(with_value(X, (1, 1), np.nan), Y)
    assert vars(model).keys() == model.get_params().keys()
    with pytest.raises(NotFittedError):
        model.predict(X)


@every_solver
def test_targets_that_the_loss_cannot_take(settings):
    with pytest.raises(ValueError, match="only one class, 'a'"):
        LogisticRegression(**settings).fit(X, ["a"] * len(X))
    with pytest.raises(ValueError, match="one class has rows with a weight"):
        LogisticRegression(**settings).fit(X, Y, sample_weight=Y)
    with pytest.raises(ValueError, match="continuous"):
        LogisticRegression(**settings).fit(X, X[:, 0])
    with pytest.raises(ValueError, match=r"negative \(-2.0\) at row 31"):
        PoissonRegression(**settings).fit(X, with_value(Y, 31, -2))
    with pytest.raises(ValueError, match="overflows"):
        LinearRegression(**settings).fit(X, 1e200 * X[:, 0] ** 2)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"optimizer": "adma"}, "Unknown optimizer 'adma'.*'adam'"),
        ({"optimizer": schuss.Adam}, "Unknown optimizer"),
        ({"learning_rate": -0.1}, "learning_rate must be a number above 0"),
        ({"learning_rate": np.nan}, "learning_rate"),
        ({"schedule": "linear"}, "Unknown schedule 'linear'"),
        ({"optimizer": "sgd", "schedule": lambda epoch: 0.5 - epoch}, "schedule gave -0.5 for epoch 1"),
        ({"batch_size": 0}, "batch_size"),
        ({"batch_size": 2.5}, "batch_size must be a whole number"),
        ({"max_epochs": 0}, "max_epochs"),
        ({"tol": "small"}, "tol"),
        ({"l2": -1}, "l2 must be finite and at least 0"),
        ({"l1": [0, 0, np.inf, 0]}, "l1 .* for feature 2"),
        ({"l2": [1, 2]}, "4 features"),
        ({"shuffle": "no"}, "shuffle must be True or False"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"optimizer": "sgd", "random_state": -1}, "random_state"),
        ({"class_weight": {7: 2}}, "class_weight names 7"),
        ({"class_weight": {0: -1}}, "class_weight for 0"),
    ],
)
def test_a_bad_parameter_is_named(settings, words):
    with pytest.raises(ValueError, match=words):
        LogisticRegression(**settings).fit(X, Y)


def test_bad_settings_of_rules_and_losses():
    with pytest.raises(ValueError, match="beta1 must be at least 0 and below 1"):
        schuss.Adam(beta1=1)
    with pytest.raises(ValueError, match="epsilon"):
        schuss.RMSprop(epsilon=0)
    with pytest.raises(ValueError, match="delta"):
        HuberRegression(delta=0).fit(X, Y)


def test_bad_rows_after_the_fit():
    model = LogisticRegression().fit(X, Y)
    for use in (model.predict, model.predict_proba, lambda rows: model.score(rows, Y)):
        with pytest.raises(ValueError, match="NaN at row 432, column 2"):
            use(with_value(X, (432, 2), np.nan))
        with pytest.raises(ValueError, match="3 features, but LogisticRegression is expecting 4"):
            use(X[:, :3])
    with pytest.raises(ValueError, match="NaN at row 432"):
        model.fit(X, Y, validation=(with_value(X, (432, 2), np.nan), Y))
    with pytest.raises(ValueError, match="label 2 at row 0"):
        model.partial_fit(X[:1], [2])
    with pytest.raises(ValueError, match="warm_start needs the last fit's shape"):
        model.set_params(warm_start=True).fit(X[:, :3], Y)


def test_an_interrupted_fit_leaves_the_model():
    def interrupt(epoch):
        if epoch == 2:
            raise KeyboardInterrupt
        return 1.0

    model = LogisticRegression("sgd", learning_rate=0.1, warm_start=True, max_epochs=2, tol=None).fit(X, Y)
    before, history = model.coef_.copy(), model.history_
    with pytest.raises(KeyboardInterrupt):
        model.set_params(schedule=interrupt, max_epochs=9, tol=1e-9).fit(X, 1 - Y)
    assert (model.coef_ == before).all() and model.history_ is history and len(history) == 2
