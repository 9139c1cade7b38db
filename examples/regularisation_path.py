"""A lasso path on the diabetes table, with the penalty chosen by cross-validation."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes

import schuss

X, y = load_diabetes(return_X_y=True, as_frame=True)

result = schuss.compare(schuss.LinearRegression(), X, y, l1=np.geomspace(0.001, 5, 30), cv=5)
schuss.plot.coefficients(result)
schuss.plot.validation(result)

finding = f"{result.finding} It keeps {np.count_nonzero(result.best.coef_)} of {X.shape[1]} columns."

if __name__ == "__main__":
    print(finding)
    plt.show()
