"""Decision boundaries.

Logistic regression on two blobs, for 1,000 epochs at rate 0.1 from random weights, through the classroom
interface: gradient descent, and SGD with batches of 15.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs

import schuss
from schuss.classroom import LogisticRegression

np.random.seed(8674)
X, y = make_blobs(n_samples=100, centers=[(-1.7, -1.7), (1.7, 1.7)])

gd = LogisticRegression().fit(X, y, alpha=0.1, max_epochs=1000)
sgd = LogisticRegression().fit_stochastic(X, y, alpha=0.1, max_epochs=1000, batch_size=15)
schuss.plot.boundary({"gd": gd, "sgd": sgd}, X, y)
schuss.plot.loss({"gd": gd, "sgd": sgd})

finding = (
    f"Gradient descent ends at a loss of {gd.loss(X, y):.4g} and a score of {gd.score(X, y):g}, "
    f"and SGD at {sgd.loss(X, y):.4g} and {sgd.score(X, y):g}."
)

if __name__ == "__main__":
    print(finding)
    plt.show()
