"""Gradient descent against SGD.

On the line at rate 0.01, an epoch is one exact step for gradient descent, and a hundred noisy ones for
SGD with batches of 10.
"""

import matplotlib.pyplot as plt
import numpy as np

import schuss

random = np.random.default_rng(0)
x, noise = random.standard_normal(1000), random.normal(0, 0.1, 1000)

model = schuss.LinearRegression(learning_rate=0.01, batch_size=10, max_epochs=600, tol=None)
result = schuss.compare(model, x[:, None], 3 * x - 1 + noise, optimizer=["gd", "sgd"])
schuss.plot.gap(result, xscale="log")
schuss.plot.path(result, terms=(0, "intercept")).set_xlabel("slope")

gd, sgd = result.table.itertuples()
finding = (
    f"SGD is within 1% of the least loss after {sgd.epochs_to_near:.0f} epochs, and gradient descent after "
    f"{gd.epochs_to_near:.0f}. SGD's noise then keeps it {sgd.gap:.1g} above that loss, while gradient "
    f"descent closes in to {gd.gap:.1g}."
)

if __name__ == "__main__":
    print(finding)
    plt.show()
