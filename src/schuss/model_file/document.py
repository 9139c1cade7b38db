"""A whole model as one JSON document, and that document as a file."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import schuss
from schuss.atomic import FilePath, replacing
from schuss.data.datasets import Schema
from schuss.families import families, family_of
from schuss.fitting import LinearModel
from schuss.limits import MAX_CLASSES
from schuss.model_file.settings import parameter_to_json, read_parameter
from schuss.model_file.training import history_to_json, read_history, read_state, state_to_json
from schuss.model_file.values import MOST_READABLE, Fields, array_to_json, labels_to_json, require, to_bytes
from schuss.rules import Rule
from schuss.solvers.driver import Run

FORMAT, VERSION = "schuss-model", 1


def save(model: LinearModel, path: FilePath, *, summary: Any = None) -> None:
    """Write a fitted model as JSON. If that fails, a file that was at `path` stays whole.

    A `summary` of the model is kept, as text and as numbers, for `schuss show`.
    """
    if not isinstance(model, LinearModel):
        raise ValueError(f"save takes a Schuss estimator and then a path, but got a {type(model).__name__}.")
    schema = model._fitted_schema
    document = to_document(model, schema, Run(model._theta, model.history_, model.method_, model._state))
    document["summary"] = None if summary is None else str(summary).split("\n")
    if summary is not None and len(summary.columns["estimate"]) <= MOST_READABLE:
        document["statistics"] = summary.to_dict()
    write(document, path)


def load(path: FilePath) -> Any:
    """The model in a file that `save` or `schuss fit` wrote. No code is read from it, or run."""
    with opened(path) as saved:
        return read_model(saved)


def to_document(model: LinearModel, schema: Schema, run: Run) -> dict[str, Any]:
    """The JSON values of a model that has come this far."""
    encoding, width = schema.encoding, run.theta.shape[1] - 1
    terms = None
    if encoding is not None and (encoding.indices is None or width <= MOST_READABLE):
        terms = encoding.terms
    return {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"schuss {schuss.__version__}",
        "family": family_of(type(model)),
        "target": schema.target,
        "exposure": schema.exposure,
        "classes": None if schema.classes is None else labels_to_json(schema.classes),
        "terms": terms,
        "intercept": array_to_json(run.theta[:, -1]),
        "coefficients": array_to_json(run.theta[:, :-1]),
        "parameters": parameters_to_json(model),
        "input": {
            "features": int(schema.features),
            "flat_target": bool(schema.flat_target),
            "encoding": None if encoding is None else encoding.to_json(),
        },
        "method": run.method,
        "history": history_to_json(run.history),
        "state": state_to_json(run.state, run.theta),
    }


def parameters_to_json(model: LinearModel) -> dict[str, Any]:
    """The estimator's parameters as JSON values."""
    return {name: parameter_to_json(name, value) for name, value in model.get_params(deep=False).items()}


def write(document: dict[str, Any], path: FilePath) -> None:
    """Write a document atomically."""
    with replacing(path) as file:
        file.writelines(to_bytes(document))
        file.write(b"\n")


@contextmanager
def opened(path: FilePath) -> Iterator[Fields]:
    """A file's document. Whatever goes wrong while the block reads it is a ValueError that names the file."""
    name = os.fspath(path)
    with open(path, "rb") as file:
        start = file.read(4096)
        # A data file given by mistake may be huge, so its start decides.
        if not start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{"):
            raise ValueError(f"{name} is {'not a Schuss model file' if start else 'empty'}.")
        content = start + file.read()
    with _blaming(name):
        saved = Fields(json.loads(content))
    if saved.content.get("format") != FORMAT:
        raise ValueError(f"{name} is not a Schuss model file.")
    if type(version := saved.content.get("version")) is int and version > VERSION:
        raise ValueError(
            f"{name} has format version {version}, and Schuss {schuss.__version__} reads up to version "
            f"{VERSION}. Upgrade Schuss to open it."
        )
    if type(family := saved.content.get("family")) is str and family not in families():
        raise ValueError(
            f"{name} holds a model of the family {family[:60]!r}, which is not defined here. Upgrade Schuss "
            "or, if the estimator is your own, import its class first."
        )
    with _blaming(name):
        saved.count("version", 1)
        yield saved


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        raise ValueError(f"{name} is damaged or cut short: its JSON breaks at line {error.lineno}.") from None
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        problem = str(error).removeprefix("The saved encoding is damaged: ").rstrip(".")
        raise ValueError(f"{name} is damaged: {problem[:300]}.") from None


def read_model(saved: Fields) -> Any:
    """The fitted estimator in a document."""
    kind, parameters = families()[saved.get("family", str)], saved.part("parameters")
    # Parameters that a later release adds keep their defaults.
    model = kind(**{name: read_parameter(parameters, name) for name in parameters.content})
    schema = _read_schema(saved, kind._loss_kind.labelled)
    model._loss(schema)  # prediction needs it, and it checks its own settings
    model._adopt(read_run(saved, model, schema), schema)
    return model


def _read_schema(saved: Fields, labelled: bool) -> Schema:
    given, labels = saved.part("input"), saved.part("classes", optional=not labelled)
    require(labelled or labels is None, "classes do not suit its family")
    classes, features = labels and labels.labels(), given.count("features", 1)
    require(classes is None or len(classes) <= MAX_CLASSES, "it has too many classes")
    encoding = given.get("encoding", dict, optional=True)
    if encoding is not None:
        from schuss.data.tables.encoding import Encoding

        encoding = Encoding.from_json(encoding)
        given.check(
            features == len(encoding.indices or encoding.columns), "features", "does not suit the encoding"
        )
    names = {name: saved.get(name, str, optional=True) for name in ("target", "exposure")}
    return Schema(features, encoding, classes, given.get("flat_target", bool), **names)


def read_run(saved: Fields, model: LinearModel, schema: Schema) -> Run:
    """The coefficients, history and state in a document, which must suit this model and schema."""
    width = schema.features if schema.encoding is None else schema.encoding.width
    outputs = 1 if schema.flat_target else None
    if schema.classes is not None:
        outputs = len(schema.classes) if len(schema.classes) > 2 else 1
    coefficients, terms = saved.array("coefficients", (outputs, width)), saved.texts("terms")
    require(
        len(coefficients) and (terms is None or len(terms) == width),
        "its terms and coefficients differ in number",
    )
    theta = np.column_stack([coefficients, saved.array("intercept", (len(coefficients),))])
    method = saved.get("method", str)
    state = read_state(saved.part("state", optional=True), theta, _rule_named(method, model.optimizer))
    return Run(theta, read_history(saved.part("history"), theta.shape), method, state)


def _rule_named(method: str, optimizer: Any) -> Rule | None:
    if isinstance(optimizer, Rule) and type(optimizer).__name__.lower() == method:
        return optimizer
    kind = Rule.kinds().get(method)
    return kind() if kind else None
