"""`schuss compare`."""

from argparse import Namespace
from functools import partial

import schuss
from schuss.cli import models
from schuss.cli.console import display, say
from schuss.cli.files import check_outputs

_USUAL_RULES = ["gd", "sgd", "momentum", "rmsprop", "adam"]


def run(options: Namespace) -> None:
    """Run every combination of the repeated options. With nothing to vary, race the usual rules."""
    check_outputs(options.files, options.output)
    if options.cv is not None and options.holdout is not None:
        raise ValueError("Choose --cv or --holdout, not both.")
    with display(not options.quiet) as shown, models.open_table(options, shown) as table:
        model = models.estimator_for(options, table)
        given = [*(getattr(options, name) for name in models.PARAMETERS), options.set]
        if not options.optimizer and (options.learning_rate or options.batch_size or options.schedule):
            options.optimizer = ["sgd"] if max(map(len, given)) > 1 else _USUAL_RULES
        elif not options.optimizer and max(map(len, given)) < 2:
            options.optimizer = _USUAL_RULES
        rows, held_out = models.split(options, table, model)
        result = schuss.compare(
            model, rows, validation=held_out, cv=options.cv, n_jobs=options.n_jobs,
            progress=partial(shown.show, "fitting"), **models.parameter_grid(options, table, model),
        )  # fmt: skip
        for note in result.notes:
            say(f"note: {note}")
        if options.output:
            shown.show("drawing")
            result.save(options.output)
    if options.json:
        print(result.table.to_json(orient="records", double_precision=15, default_handler=str))
    else:
        print(result)
