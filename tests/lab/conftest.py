import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def regression():
    random = np.random.default_rng(0)
    X = random.standard_normal((200, 2))
    return X, X @ [1.0, -2.0] + 0.5 + random.normal(0, 0.5, 200)


@pytest.fixture
def classification(regression):
    X, y = regression
    return X, 1 * (y + np.random.default_rng(1).logistic(size=len(y)) > 0)
