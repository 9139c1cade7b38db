"""A huge rate on separable data.

Gradient descent at rates 200 and 0.01. Where a line splits the classes, larger weights always lower the
loss, so a wild step goes unpunished.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs

import schuss

X, y = make_blobs(n_samples=100, centers=[(-1.7, -1.7), (1.7, 1.7)], random_state=4001)

model = schuss.LogisticRegression("gd", max_epochs=10_000, tol=None)
result = schuss.compare(model, X, y, learning_rate=[200, 0.01])
schuss.plot.boundary(result)
schuss.plot.loss(result, xscale="log", yscale="log")

wild, calm = (
    f"{run.score(X, y):g} with weights of length {np.linalg.norm(run.coef_):.3g}" for run in result.models
)
finding = f"Rate 200 scores {wild}, and rate 0.01 scores {calm}."

if __name__ == "__main__":
    print(finding)
    plt.show()
