"""An estimator's parameters as JSON values."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from schuss.model_file.values import NUMBER, Fields, array_to_json, number_to_json, plain_label
from schuss.rules import Rule

_GENERATORS: dict[str, Any] = {"PCG64": np.random.PCG64, "MT19937": np.random.MT19937}
_TWISTER_WORDS = 624


@dataclass(frozen=True, repr=False)
class Absent:
    """A user's function or rule, whose code no file holds. The model predicts, but cannot train."""

    saved: dict[str, Any]

    def __repr__(self) -> str:
        kind = "rule" if "rule" in self.saved else "function"
        return f"<the {kind} {self.saved[kind]!r}, whose code is not in the model file>"

    def __call__(self, *arguments: Any) -> Any:
        raise ValueError(f"Training needs {self!r}. Give it again with set_params.")


def parameter_to_json(name: str, value: Any) -> Any:
    """A plain value as it is, and any other as an object whose first field says what it is."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return value if np.isfinite(value) else {"number": number_to_json(value)}
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, Absent):
        return value.saved
    if isinstance(value, Rule):
        settings = {key: parameter_to_json(key, setting) for key, setting in value.settings.items()}
        return {"rule": type(value).__name__.lower(), "settings": settings}
    if isinstance(value, dict):
        return {"weights": [[plain_label(label), float(weight)] for label, weight in value.items()]}
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return _generator_to_json(value)
    if callable(value):
        return {"function": getattr(value, "__qualname__", type(value).__name__)}
    try:
        numbers = np.asarray(value, float)
    except (TypeError, ValueError):
        raise ValueError(f"A model file cannot hold the parameter {name}={value!r}.") from None
    return {"numbers": array_to_json(numbers)} if numbers.ndim else parameter_to_json(name, float(numbers))


def read_parameter(parameters: Fields, name: str) -> Any:
    """What `parameter_to_json` wrote."""
    value = parameters.get(name, str, bool, dict, *NUMBER, optional=True)
    if type(value) is not dict:
        return value
    saved = parameters.part(name)
    if "number" in value:
        return saved.number("number")
    if "numbers" in value:
        return saved.array("numbers", (None,))
    if "weights" in value:
        return {plain_label(label): float(weight) for label, weight in saved.get("weights", list)}
    if "generator" in value:
        return _read_generator(saved)
    if "function" in value:
        return Absent({"function": saved.get("function", str)})
    rule, settings = saved.get("rule", str), saved.part("settings")
    numbers = {key: settings.get(key, bool, *NUMBER) for key in settings.content}
    kind = Rule.kinds().get(rule)
    return kind(**numbers) if kind else Absent({"rule": rule, "settings": numbers})


def _generator_to_json(generator: Any) -> dict[str, Any]:
    legacy = isinstance(generator, np.random.RandomState)
    state = generator.get_state(legacy=False) if legacy else generator.bit_generator.state
    if state["bit_generator"] not in _GENERATORS:
        raise ValueError(
            f"A model file cannot hold a {state['bit_generator']} generator. Make random_state a number."
        )
    inner = {name: np.asarray(value).tolist() for name, value in state["state"].items()}
    return {"generator": "RandomState" if legacy else "Generator", "state": state | {"state": inner}}


def _read_generator(saved: Fields) -> Any:
    state = saved.part("state")
    saved.check(state.get("bit_generator", str) in _GENERATORS, "state", "is of an unknown generator")
    bits = _GENERATORS[state.content["bit_generator"]](0)
    if isinstance(bits, np.random.MT19937):  # NumPy would read wherever this points
        saved.check(state.part("state").count("pos") <= _TWISTER_WORDS, "state", "is out of range")
    if saved.get("generator", str) == "Generator":
        bits.state = state.content
        return np.random.Generator(bits)
    generator = np.random.RandomState(bits)
    generator.set_state(state.content)
    return generator
