"""Five optimisers on the parabola.

All run at rate 0.01, and all but gradient descent on batches of 32: first for 30 updates, and then on to
convergence.
"""

import matplotlib.pyplot as plt
import numpy as np

import schuss

random = np.random.default_rng(0)
x, noise = random.standard_normal(1000), random.normal(0, 0.1, 1000)
X, y = np.c_[x, x**2], 2 * x**2 - 2 * x + noise

model = schuss.LinearRegression(learning_rate=0.01, batch_size=32, tol=0.01)
rules = ["gd", "sgd", "momentum", "rmsprop", "adam"]
early = schuss.compare(model, X, y, optimizer=rules, max_updates=30)
result = schuss.compare(model, X, y, optimizer=rules)
schuss.plot.fit(early).set(title="after 30 updates", xlabel="x")
schuss.plot.loss(result, xscale="log")

losses = ", ".join(f"{run.loss:.3g} for {run.optimizer}" for run in early.table.itertuples())
epochs = ", ".join(f"{run.epochs_to_near:.0f} for {run.optimizer}" for run in result.table.itertuples())
finding = f"After 30 updates the loss is {losses}. The epochs to come within 1% of the least are {epochs}."

if __name__ == "__main__":
    print(finding)
    plt.show()
