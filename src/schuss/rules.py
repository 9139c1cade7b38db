"""The update rules. Each turns a gradient and its own state into a direction, one coefficient at a time.

g is the batch's mean gradient, t counts updates from 1, and the update is w ← w − η · direction.
"""

from dataclasses import field
from typing import Any, ClassVar

import numpy as np

from schuss.aliases import Real
from schuss.formula import Formula

State = tuple[Any, ...]


class Rule(Formula):
    """The base of all rules. Write `step`, and `start` and `constants` if the rule has a memory.

    With `lazy=True`, a step on sparse data skips the coefficients that its batch does not touch. That
    is far faster on wide data, and it is another rule: their state and their penalty wait too.
    """

    lazy: bool = field(default=False, kw_only=True)

    # Every update uses all rows.
    full_batch: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name, value in self.settings.items():
            if not isinstance(value, int | float | np.number) or not np.isfinite(value):
                raise ValueError(f"{name} must be a finite number, not {value!r}.")
            if self.built_in() and name.startswith("beta") and not 0 <= value < 1:
                raise ValueError(f"{name} must be at least 0 and below 1, not {value!r}.")
            if name == "epsilon" and value <= 0:
                raise ValueError(f"epsilon must be above 0, not {value!r}.")

    def start(self) -> State:
        """The state of one coefficient before the first update, as a tuple of floats."""
        return ()

    def constants(self, t: Real) -> Any:
        """What all coefficients share at update t, worked out once."""
        return t

    def step(self, g: Real, state: State, constants: Any) -> tuple[Real, Real, State]:
        """The direction as a product of two factors, then the new state.

        The first factor estimates the gradient. The second is the coefficient's own scale, or 1; an
        L1 penalty shrinks by that scale too, which keeps the optimum where it is.
        """
        raise NotImplementedError

    def average(self, old: Real, new: Real, beta: Real) -> Real:
        """One step of an exponential moving average."""
        return beta * old + (1 - beta) * new

    def debias(self, beta: Real, t: Real) -> Real:
        """The factor that makes up for an average's start at zero."""
        return 1 / (1 - beta**t)


class SGD(Rule):
    """Minibatch gradient descent: w ← w − ηg. On sparse data it is exact, and still skips zeros."""

    def step(self, g: Real, state: State, constants: Any) -> tuple[Real, Real, State]:
        return g, 1.0, state


class GD(SGD):
    """Gradient descent on all rows: w ← w − ηg."""

    full_batch = True


class Momentum(Rule):
    """m ← βm + (1 − β)g, then w ← w − ηm̂ with m̂ = m / (1 − βᵗ).

    PyTorch keeps a running sum instead of this average, so its rate η is about η / (1 − β) here.
    """

    beta: float = 0.9

    def start(self) -> State:
        return (0.0,)

    def constants(self, t: Real) -> Any:
        return self.debias(self.beta, t)

    def step(self, g: Real, state: State, constants: Any) -> tuple[Real, Real, State]:
        m = self.average(state[0], g, self.beta)
        return m * constants, 1.0, (m,)


class Nesterov(Momentum):
    """Momentum that looks one step ahead: w ← w − η(βm + (1 − β)g) / (1 − βᵗ⁺¹)."""

    def constants(self, t: Real) -> Any:
        return self.debias(self.beta, t + 1)

    def step(self, g: Real, state: State, constants: Any) -> tuple[Real, Real, State]:
        m = self.average(state[0], g, self.beta)
        return self.average(m, g, self.beta) * constants, 1.0, (m,)


class AdaGrad(Rule):
    """v ← v + g², then w ← w − ηg / (√v + ε)."""

    epsilon: float = 1e-8

    def start(self) -> State:
        return (0.0,)

    def step(self, g: Real, state: State, constants: Any) -> tuple[Real, Real, State]:
        v = state[0] + g * g
        return g, 1 / (np.sqrt(v) + self.epsilon), (v,)


class RMSprop(Rule):
    """v ← β₂v + (1 − β₂)g², then w ← w − ηg / (√v̂ + ε) with v̂ = v / (1 − β₂ᵗ).

    This is Adam with β₁ = 0. PyTorch's RMSprop does not debias v, and its β₂ is 0.99.
    """

    beta2: float = 0.999
    epsilon: float = 1e-8

    def start(self) -> State:
        return (0.0,)

    def constants(self, t: Real) -> Any:
        return self.debias(self.beta2, t)

    def step(self, g: Real, state: State, constants: Any) -> tuple[Real, Real, State]:
        v = self.average(state[0], g * g, self.beta2)
        return g, 1 / (np.sqrt(v * constants) + self.epsilon), (v,)


class Adam(Rule):
    """Momentum's m̂ over RMSprop's √v̂: w ← w − ηm̂ / (√v̂ + ε), as in PyTorch."""

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    def start(self) -> State:
        return 0.0, 0.0

    def constants(self, t: Real) -> Any:
        return self.debias(self.beta1, t), self.debias(self.beta2, t)

    def step(self, g: Real, state: State, constants: Any) -> tuple[Real, Real, State]:
        m = self.average(state[0], g, self.beta1)
        v = self.average(state[1], g * g, self.beta2)
        return m * constants[0], 1 / (np.sqrt(v * constants[1]) + self.epsilon), (m, v)


_OWN = {name: kind() for name, kind in Rule.kinds().items()}


def as_rule(optimizer: object) -> Rule:
    """The rule itself, or the one with this name and its default settings."""
    if isinstance(optimizer, Rule):
        return optimizer
    name = optimizer.lower() if isinstance(optimizer, str) else ""
    if name in _OWN:
        return _OWN[name]
    if name in (kinds := Rule.kinds()):
        return kinds[name]()
    raise ValueError(
        f"Unknown optimizer {optimizer!r}. Choose 'auto', {', '.join(map(repr, kinds))}, "
        "or a rule object such as schuss.Adam(beta1=0.8)."
    )
