"""Ten thousand epochs.

SGD with batches of 10 at two rates, against gradient descent, on the same blobs and on log-log axes.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_blobs

import schuss

X, y = make_blobs(n_samples=100, centers=[(-1.7, -1.7), (1.7, 1.7)], random_state=8674)

models = {
    "sgd, rate 0.05": schuss.LogisticRegression("sgd", learning_rate=0.05, batch_size=10),
    "sgd, rate 0.1": schuss.LogisticRegression("sgd", learning_rate=0.1, batch_size=10),
    "gd, rate 0.05": schuss.LogisticRegression("gd", learning_rate=0.05),
}
result = schuss.compare(models, X, y, max_epochs=10_000, tol=None)
schuss.plot.loss(result, xscale="log", yscale="log")

slow, fast, gd = (model.history_.loss for model in result.models)
finding = (
    f"Gradient descent ends at a loss of {gd[-1]:.3g}. SGD passes that in epoch "
    f"{(slow < gd[-1]).argmax() + 1:,} at the same rate, "
    f"and in epoch {(fast < gd[-1]).argmax() + 1:,} at twice it."
)

if __name__ == "__main__":
    print(finding)
    plt.show()
