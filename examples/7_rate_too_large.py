"""A rate that is too large.

Gradient descent at rates 100 and 1. These blobs overlap, so the loss has an optimum to overshoot.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_blobs

import schuss

X, y = make_blobs(n_samples=100, centers=[(-1, -1), (1, 1)], random_state=8680)

result = schuss.compare(schuss.LogisticRegression("gd"), X, y, learning_rate=[100, 1])
schuss.plot.loss(result)
schuss.plot.boundary(result)

large, small = result.table.itertuples()
finding = (
    f"Rate 100 is {large.status}, at a loss of {large.loss:.4f} after {large.epochs} epochs. "
    f"Rate 1 has {small.status}, to {small.loss:.4f} after {small.epochs}."
)

if __name__ == "__main__":
    print(finding)
    plt.show()
