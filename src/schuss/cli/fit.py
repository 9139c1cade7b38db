"""`schuss fit`."""

import json
from argparse import Namespace
from dataclasses import replace
from typing import Any

from schuss import model_file
from schuss.checkpoint import Checkpoint
from schuss.cli import models
from schuss.cli.console import Display, display, say
from schuss.cli.files import check_outputs
from schuss.data.notes import counted
from schuss.inference import Summary
from schuss.parameters import check_positive, is_auto
from schuss.solvers.driver import Run

_RULES_ONLY = ("learning_rate", "schedule", "batch_size", "max_updates")


def run(options: Namespace) -> None:
    """Fit, summarise, save, and only then print, so that a closed pipe loses nothing."""
    check_outputs(options.files, options.output, options.checkpoint)
    check_positive("--max-terms", options.max_terms, whole=True, optional=True)
    start = options.warm_start and model_file.load(options.warm_start)
    with display(not options.quiet) as shown, models.open_table(options, shown) as table:
        model = models.estimator_for(options, table)
        model.set_params(**_parameters(options, table, model))
        if start:
            model.warm_start, model.coef_, model.intercept_ = True, start.coef_, start.intercept_
        rows, held_out = models.split(options, table, model)
        shown.show("fitting")
        model.fit(rows, checkpoint=_Watcher(shown, options.checkpoint and Checkpoint(options.checkpoint)))
        for note in model.notes_:
            say(f"note: {note}")
        shown.show("summarising")
        given = {name: getattr(options, name) for name in ("robust", "level", "weights", "max_terms")}
        summary = model.summary(rows, holdout=held_out, **{k: v for k, v in given.items() if v is not None})
    if options.output:
        model_file.save(model, options.output, summary=summary)
    own_notes = summary.notes[len(model.notes_) :]
    if options.json:
        for note in own_notes:
            say(f"note: {note}")
    print_summary(summary if options.json else replace(summary, notes=own_notes), options)


def print_summary(summary: Summary, options: Namespace) -> None:
    """The table, or its JSON."""
    if options.json:
        print(json.dumps(summary.to_dict(), allow_nan=False))
    else:
        print(summary.to_text(None) if options.all_terms else summary)


def _parameters(options: Namespace, table: Any, model: Any) -> dict[str, Any]:
    grid = models.parameter_grid(options, table, model)
    for name, values in grid.items():
        if len(values) > 1:
            raise ValueError(
                f"{name} has {len(values)} values, and fit takes one. schuss compare takes several."
            )
        if name in _RULES_ONLY and is_auto(grid.get("optimizer", ["auto"])[0]):
            say(f"note: --{name.replace('_', '-')} has no effect without a rule, such as --optimizer sgd.")
    return {name: values[0] for name, values in grid.items()}


class _Watcher:
    """Shows each epoch, on its way to the checkpoint if there is one."""

    def __init__(self, shown: Display, checkpoint: Checkpoint | None) -> None:
        self._shown, self._checkpoint = shown, checkpoint

    def resume(self, *fit: Any) -> Run | None:
        earlier = self._checkpoint.resume(*fit) if self._checkpoint else None
        if earlier:
            say(f"note: Resuming from the checkpoint, after {counted(len(earlier.history), 'epoch')}.")
        return earlier

    def save(self, run: Run) -> None:
        self._shown.show(f"fitting: epoch {len(run.history):,}, loss {run.history.series['loss'][-1]:.6g}")
        if self._checkpoint:
            self._checkpoint.save(run)
