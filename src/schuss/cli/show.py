"""`schuss show`."""

import json
from argparse import Namespace

from schuss.cli.fit import print_summary
from schuss.inference import describe
from schuss.model_file import document
from schuss.terminal import printable


def run(options: Namespace) -> None:
    """Print the summary that was saved with the model, or else its estimates, and then its settings."""
    with document.opened(options.model) as saved:
        model, lines = document.read_model(saved), saved.texts("summary")
        summary, statistics = describe(model), saved.content.get("statistics")
    if options.json and isinstance(statistics, dict):
        print(json.dumps(statistics))
    elif lines and not (
        options.json or (options.all_terms and len(lines) < len(summary.columns["estimate"]))
    ):
        print("\n".join(map(printable, lines)))
    else:
        print_summary(summary, options)
    if not options.json:
        print("\n" + printable(" ".join(repr(model).split())))
