"""A line and a parabola.

Fifty steps of gradient descent at rate 0.1, on 1,000 points with noise of standard deviation 0.1. The
parabola is linear in the features x and x², and two targets fit as two separate models would.
"""

import matplotlib.pyplot as plt
import numpy as np

import schuss

random = np.random.default_rng(0)
x, noise = random.standard_normal(1000), random.normal(0, 0.1, 1000)
powers, parabola = np.c_[x, x**2], 2 * x**2 - 2 * x + noise
problems = {
    "a line": (x[:, None], 3 * x - 1 + noise),
    "a parabola": (powers, parabola),
    "two parabolas": (powers, np.c_[parabola, 4 + x - x**2 + random.normal(0, 0.1, 1000)]),
}

falls = []
for name, (X, y) in problems.items():
    model = schuss.LinearRegression("gd", learning_rate=0.1, max_epochs=50, tol=None).fit(X, y)
    schuss.plot.fit({"after 50 steps": model}, X, y).set(title=name, xlabel="x")
    falls.append(f"from {model.history_.start_loss:.3g} to {model.history_.loss[-1]:.3g} for {name}")

finding = f"The loss falls {', '.join(falls)}. The noise alone leaves {noise.var():.3g} for each target."

if __name__ == "__main__":
    print(finding)
    plt.show()
