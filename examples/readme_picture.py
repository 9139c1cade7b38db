"""The README's picture. Run it as `python examples/readme_picture.py docs/optimisers.png`."""

import sys

import matplotlib.pyplot as plt
import numpy as np

import schuss

random = np.random.default_rng(0)
x = random.normal(1.2, 1, 200)
X, y = x[:, None], 3 * x - 0.8 + random.standard_normal(200)

rates = {"gd": 0.28, "sgd": 0.03, "momentum": 0.05, "rmsprop": 0.08, "adam": 0.1}
models = {rule: schuss.LinearRegression(rule, learning_rate=rate) for rule, rate in rates.items()}
result = schuss.compare(models, X, y, batch_size=100, max_epochs=80, tol=None)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
schuss.plot.path(result, ax=left).set_xlabel("slope")
left.get_legend().remove()
schuss.plot.gap(result, ax=right)

if __name__ == "__main__":
    figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "optimisers.png", dpi=140)
