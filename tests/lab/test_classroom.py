import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import log_loss

from schuss.classroom import LogisticRegression


def test_it_is_the_textbook_loop_from_uniform_weights(classification):
    X, y = classification
    np.random.seed(3)
    model = LogisticRegression().fit(X, y, alpha=0.5, max_epochs=20)
    np.random.seed(3)
    A, w, losses, scores = np.c_[X, np.ones(len(X))], np.random.rand(3), [], []
    for _ in range(20):
        w -= 0.5 * (1 / (1 + np.exp(-A @ w)) - y) @ A / len(y)
        losses.append(log_loss(y, 1 / (1 + np.exp(-A @ w))))
        scores.append(np.mean((A @ w > 0) == y))
    np.testing.assert_allclose(model.w, w)
    assert model.loss_history == pytest.approx(losses) and model.score_history == pytest.approx(scores)
    assert (model.loss(X, y), model.score(X, y)) == pytest.approx((losses[-1], scores[-1]))
    np.testing.assert_array_equal(model.predict(X), A @ w > 0)


def test_the_global_seed_repeats_a_stochastic_fit(classification):
    def weights(seed, momentum=False):
        np.random.seed(seed)
        return tuple(LogisticRegression().fit_stochastic(*classification, max_epochs=3, momentum=momentum).w)

    assert weights(0) == weights(0) and len({weights(0), weights(1), weights(0, momentum=True)}) == 3


def test_it_stops_when_the_loss_stops_changing(classification):
    np.random.seed(0)
    model = LogisticRegression().fit(*classification, alpha=2, max_epochs=100_000)
    changes = np.abs(np.diff(model.loss_history)) / model.loss_history[-1]
    assert len(changes) < 1000 and changes[-1] <= 1e-10 < changes[-3]
    assert model.loss(*classification) == pytest.approx(model.loss_history[-1], rel=1e-12)


def test_trouble_is_told_in_terms_of_alpha(classification):
    np.random.seed(0)
    with pytest.warns(ConvergenceWarning, match="alpha=300") as caught:
        LogisticRegression().fit(*classification, alpha=300)
    assert not any(word in str(caught[0].message) for word in ("learning_rate", "schedule", "optimizer"))
    with pytest.raises(ValueError, match="alpha must be"):
        LogisticRegression().fit(*classification, alpha=-1)


def test_the_weights_may_be_set_once_there_are_some(classification):
    (X, y), model = classification, LogisticRegression()
    with pytest.raises(NotFittedError):
        _ = model.w
    model.fit(X, y, max_epochs=1).w = [1, 0, -0.5]
    np.testing.assert_array_equal(model.predict(X), X[:, 0] > 0.5)
