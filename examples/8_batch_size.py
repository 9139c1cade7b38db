"""Small batches against large.

SGD at rate 0.1 on 100 rows makes 13 updates an epoch with batches of 8, and 2 with batches of 80.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_blobs

import schuss

X, y = make_blobs(n_samples=100, centers=[(-1.7, -1.7), (1.7, 1.7)], random_state=8680)

model = schuss.LogisticRegression("sgd", learning_rate=0.1, max_epochs=1000, tol=None)
result = schuss.compare(model, X, y, batch_size=[8, 80])
schuss.plot.loss(result, xscale="log", yscale="log")

grid = schuss.compare(model, X, y, learning_rate=[0.01, 0.1, 1, 10], batch_size=[1, 8, 32, 80], max_epochs=50)
schuss.plot.heatmap(grid).set_title("after 50 epochs")

small, large = ((run.history_.loss < 0.03).argmax() + 1 for run in result.models)
finding = (
    f"Batches of 8 bring the loss below 0.03 in {small} epochs. "
    f"Batches of 80 need {large}, or {large / small:.1f} times as many."
)

if __name__ == "__main__":
    print(finding)
    plt.show()
