"""A fit's progress in a file, so that the same fit can go on after a crash."""

import hashlib
import json
import os
import time
from numbers import Integral
from typing import Any

import numpy as np

from schuss import schedules
from schuss.atomic import FilePath, check_writable
from schuss.data.blocks import Block
from schuss.data.inputs import Dataset, Scanned
from schuss.families import family_of
from schuss.fitting import LinearModel
from schuss.model_file import document
from schuss.model_file.values import to_bytes
from schuss.solvers.driver import Run

# Saving waits at least this many times as long as it last took.
_WORK_PER_SAVE = 20


class Checkpoint:
    """Pass one to `fit` as `checkpoint=`. The fit saves itself to `path`, and resumes if the file exists.

    It saves between epochs, at most once in `every` seconds. A named rule ends with the same bits as an
    unbroken fit, and "auto" at the same optimum. A file from other data or settings is a ValueError.
    The file is a model file too, and stays when the fit ends.

    `resumed_at` is the number of epochs that the last fit took over from the file.
    """

    def __init__(self, path: FilePath, every: float = 1.0) -> None:
        if not every >= 0:
            raise ValueError(f"every must be a number of seconds from 0, not {every!r}.")
        self.path, self.every, self.resumed_at = path, every, 0

    def resume(
        self,
        model: LinearModel,
        X: Any,
        dataset: Dataset,
        validation: Any = None,
        held_out: Dataset | None = None,
    ) -> Run | None:
        """The saved part of this very fit, if there is one."""
        if not isinstance(model.random_state, Integral):
            raise ValueError(
                "A checkpoint needs a whole number as random_state, or a rerun would be another fit."
            )
        check_writable(self.path)
        self._model, self._schema, self._due, self.resumed_at = model, dataset.schema, 0.0, 0
        self._identity = _settings(model) | {
            "data": _fingerprint(X, dataset),
            "validation data": held_out and _fingerprint(validation, held_out),
        }
        # An empty file is what `mktemp` leaves.
        if not os.path.exists(self.path) or not os.path.getsize(self.path):
            return None
        with document.opened(self.path) as saved:
            identity = saved.content.get("checkpoint")
            if identity == self._identity:
                run = document.read_run(saved, model, dataset.schema)
                saved.check(0 < len(run.history) < model._epoch_limit, "history", "has the wrong length")
                self.resumed_at = len(run.history)
                return run
        problem = "holds a finished model, and is no checkpoint"
        if isinstance(identity, dict):
            others = [name for name, value in self._identity.items() if identity.get(name) != value]
            problem = (
                f"is the checkpoint of another fit, which differs in {', '.join(others) or 'its settings'}"
            )
        raise ValueError(
            f"{os.fspath(self.path)} {problem}. Delete it, or name another file, to start afresh."
        )

    def save(self, run: Run) -> None:
        """Write the fit so far, if that is due."""
        began = time.monotonic()
        if began < self._due:
            return
        content = document.to_document(self._model, self._schema, run)
        content["history"]["message"] = "This is the checkpoint of a fit that had not ended."
        document.write(content | {"summary": None, "checkpoint": self._identity}, self.path)
        ended = time.monotonic()
        self._due = ended + (self.every and max(self.every, _WORK_PER_SAVE * (ended - began)))


def _settings(model: LinearModel) -> dict[str, Any]:
    """All parameters that bear on the result, as they read from a file. A function is known by its values."""
    settings = json.loads(b"".join(to_bytes(document.parameters_to_json(model))))
    if callable(model.schedule):
        factors = schedules.factors(model.schedule, 0, min(model._epoch_limit, 10_000), model._epoch_limit)
        settings["schedule"] = _digest(factors)
    kept = {name: value for name, value in settings.items() if name not in ("n_jobs", "verbose")}
    return {"family": family_of(type(model))} | kept


def _fingerprint(X: Any, dataset: Dataset) -> str:
    if isinstance(X, Scanned):  # its blocks depend on the memory at hand, and its files do not
        return str(X.fingerprint())  # type: ignore[attr-defined]
    schema = dataset.schema
    labels = None if schema.classes is None else schema.classes.tolist()
    names = repr((labels, schema.encoding and schema.encoding.columns)).encode(errors="backslashreplace")
    return hashlib.sha256(names + dataset.source.sum(_block_digest).encode()).hexdigest()


def _block_digest(block: Block) -> str:
    X = block.X
    parts = (X.data, X.indices, X.indptr) if block.sparse else (X,)
    return repr(X.shape) + " ".join(
        "" if p is None else _digest(p) for p in (*parts, block.y, block.weight, block.offset)
    )


def _digest(array: Any) -> str:
    return hashlib.sha256(np.ravel(array, order="K").data).hexdigest()
