"""The commands, their options and their help. Nothing slow is imported here."""

import argparse
import difflib
from collections.abc import Sequence
from typing import Any, NoReturn

from schuss import __version__

_EXAMPLES = {
    "": """
  schuss demo
  schuss fit loans.csv --target default -o model.json
  schuss predict model.json new.csv -o predictions.csv
  schuss fit --help

Exit status: 0 success, 1 a failed fit, 2 bad input or usage.""",
    "fit": """
  schuss fit loans.csv --target default -o model.json
  schuss fit admissions.xlsx --target admit --categorical rank --holdout 0.2
  schuss fit claims.parquet --target count --family poisson --exposure years --robust
  schuss fit 'logs/*.csv.gz' --target click --l2 1e-4 --memory 500MB --checkpoint fit.json
  schuss fit a.svm --optimizer adam --learning-rate 0.01 --set beta1=0.8 --json""",
    "predict": """
  schuss predict model.json new.csv -o predictions.csv
  gunzip -c new.csv.gz | schuss predict model.json - | head""",
    "compare": """
  schuss compare loans.csv --target default --optimizer sgd --optimizer adam -o report.html
  schuss compare loans.csv --target default --l2 0.1 --l2 0.01 --l2 0.001 --cv 5""",
    "show": "\n  schuss show model.json\n  schuss show model.json --json",
    "demo": "\n  schuss demo -o report.html",
}


def number_or_word(text: str) -> Any:
    """The value that a text spells in Python: a number, True, False or None, or else the text."""
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            pass
    return {"true": True, "false": False, "none": None}.get(text.lower(), text)


def _pair(text: str) -> tuple[str, Any]:
    name, equals, value = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name.replace("-", "_"), number_or_word(value)


def _share(text: str) -> float:
    value = number_or_word(text)
    if not (isinstance(value, float) and 0 < value < 1):
        raise argparse.ArgumentTypeError(f"expected a share between 0 and 1, such as 0.2, not {text!r}")
    return value


# The estimators' parameters that take a value. Their own checks explain a bad one.
PARAMETERS = {
    "optimizer": ("NAME", "auto (the default), gd, sgd, momentum, nesterov, rmsprop, adam or adagrad"),
    "learning_rate": ("RATE", "run the textbook rule at this rate; by default it is chosen from the data"),
    "schedule": ("NAME", "constant, inverse, cosine or plateau"),
    "batch_size": ("ROWS", "rows for each update of a rule"),
    "max_epochs": ("N", "stop after this many passes"),
    "max_updates": ("N", "stop a rule after this many updates"),
    "tol": ("SHARE", "stop this near the least loss; 'none' runs every epoch"),
    "l2": ("STRENGTH", "the ridge penalty"),
    "l1": ("STRENGTH", "the lasso penalty"),
    "class_weight": ("WEIGHTS", "'balanced', or LABEL=WEIGHT,..."),
    "random_state": ("SEED", "for shuffling and --holdout (default 0)"),
}


def did_you_mean(word: str, choices: Sequence[str]) -> str:
    """A sentence that offers the nearest choice, or nothing if none is near."""
    near = difflib.get_close_matches(word, choices, 1)
    return f" Did you mean {near[0]!r}?" if near else ""


class _Parser(argparse.ArgumentParser):
    def __init__(self, name: str, about: str, usage: str) -> None:
        self.flags: list[str] = []
        super().__init__(
            f"schuss {name}".strip(), f"%(prog)s {usage}", about, f"examples:{_EXAMPLES[name]}",
            formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, max_help_position=28),
            allow_abbrev=False,
        )  # fmt: skip

    def section(self, title: str) -> Any:
        """A function that adds an option under this heading."""
        group = self.add_argument_group(title)

        def add(flags: str, metavar: str | None, about: str, **more: Any) -> None:
            self.flags += flags.split()
            kind: dict[str, Any] = {"metavar": metavar} if metavar else {"action": "store_true"}
            group.add_argument(*flags.split(), help=about, **kind | more)

        return add

    def error(self, message: str) -> NoReturn:
        stop = "" if message[-1] in ".?" else "."
        raise ValueError(f"{message[0].upper()}{message[1:]}{stop} See {self.prog} --help.")


def _add_reading(parser: _Parser) -> None:
    parser.add_argument(
        "files", metavar="FILE", nargs="+",
        help="CSV, TSV, Parquet, Excel or LIBSVM; a pattern; or - for standard input",
    )  # fmt: skip
    add = parser.section("reading")
    add("--separator", "CHAR", "between cells, or 'tab' or 'space'; by default the first rows decide")
    add("--encoding", "NAME", "of the text, such as cp1252 (default UTF-8)")
    add("--no-header", None, "the first row is data, and columns are named 1, 2, ...")
    add("--decimal", "CHAR", "the decimal mark, where the cells leave it open")
    add("--day-first", None, "01/02/2024 is in February", default=None)
    add(
        "--month-first",
        None,
        "01/02/2024 is in January",
        dest="day_first",
        action="store_false",
        default=None,
    )
    add("--sheet", "NAME", "of a spreadsheet (default: the first with cells)")
    add = parser.section("running")
    add("--memory", "SIZE", "keep this much in memory, such as 500MB, and the rest on disk")
    add("--scheduler", "ADDRESS", "read and compute on this Dask cluster")
    add("--n-jobs", "N", "threads (default: all cores)", type=int)
    add("-q --quiet", None, "show no progress")


def _add_model(parser: _Parser, grid: bool) -> None:
    add = parser.section("columns")
    add("-t --target", "COLUMN", "the column to predict; LIBSVM files need none")
    add("--family", "NAME", "linear, logistic, poisson, ...; by default text or two values are logistic")
    add("--ignore", "COLUMN", "leave this column out (repeat for more)", action="append", default=[])
    add(
        "--categorical",
        "COLUMN",
        "its values are levels, all kept (repeat for more)",
        action="append",
        default=[],
    )
    add("--weight", "COLUMN", "row weights")
    add("--exposure", "COLUMN", "time or size at risk, for Poisson counts")
    add("--holdout", "SHARE", "keep this share of the rows out of the fit, and measure on them", type=_share)
    add = parser.section("parameters" + " (repeat an option to compare its values)" * grid)
    for name, (metavar, about) in PARAMETERS.items():
        add(f"--{name.replace('_', '-')}", metavar, about, type=number_or_word, action="append", default=[])
    add("--no-intercept --no-fit-intercept", None, "fit no intercept")
    add("--no-shuffle", None, "keep the rows' order in every epoch")
    add(
        "--set",
        "NAME=VALUE",
        "any other parameter of the model or rule",
        type=_pair,
        action="append",
        default=[],
    )


def _fit(parser: _Parser) -> None:
    _add_model(parser, grid=False)
    add = parser.section("results")
    add("-o --output", "FILE", "save the model here, as JSON")
    _add_listing(add)
    add("--robust", None, "base tests and intervals on the robust standard errors")
    add("--level", "SHARE", "of the confidence intervals (default 0.95)", type=_share, default=0.95)
    add("--weights", "KIND", "frequency or precision; by default whole weights are counts", default="auto",
        choices=("auto", "frequency", "precision"))  # fmt: skip
    add("--max-terms", "N", "the most coefficients to give standard errors for", type=int)
    add("--checkpoint", "FILE", "save progress here, and resume from it after a crash")
    add("--warm-start", "MODEL", "begin at this saved model's coefficients")
    _add_reading(parser)


def _add_listing(add: Any) -> None:
    add("--json", None, "print JSON in place of the table")
    add("--all-terms", None, "print every coefficient, however many")


def _predict(parser: _Parser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file that schuss fit or schuss.save wrote")
    add = parser.section("results")
    add("-o --output", "FILE", "write the CSV here (default: standard output)")
    add("--exposure", "COLUMN", "the exposure, if it is not in the column that the fit used")
    add("--rate", None, "predict for an exposure of 1")
    _add_reading(parser)


def _compare(parser: _Parser) -> None:
    _add_model(parser, grid=True)
    add = parser.section("results")
    add("-o --output", "FILE", "write an HTML report with plots")
    add("--cv", "FOLDS", "rank the runs by cross-validation", type=int)
    add("--json", None, "print JSON in place of the table")
    _add_reading(parser)


def _show(parser: _Parser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file that schuss fit or schuss.save wrote")
    _add_listing(parser.section("results"))


def _demo(parser: _Parser) -> None:
    parser.section("results")("-o --output", "FILE", "the HTML report (default report.html)")


_COMMANDS = {
    "fit": (_fit, "FILE... --target COLUMN [options]", "Fit a model to a table, and print its coefficients."),
    "predict": (
        _predict,
        "MODEL FILE... [options]",
        "Write one CSV row of predictions for each row of a table.",
    ),
    "compare": (_compare, "FILE... --target COLUMN [options]", "Race optimisers or settings on one table."),
    "show": (_show, "MODEL [options]", "Print a saved model."),
    "demo": (_demo, "[-o FILE]", "Run the classic experiments, and write them up as a report."),
}


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    """The options, with the `command`. Bad usage is a ValueError, and help ends in SystemExit."""
    if not arguments or arguments[0] not in _COMMANDS:
        _no_command(arguments)
    add_options, usage, about = _COMMANDS[arguments[0]]
    parser = _Parser(arguments[0], about, usage)
    add_options(parser)
    options, unknown = parser.parse_known_intermixed_args(
        arguments[1:], argparse.Namespace(command=arguments[0])
    )
    if unknown:
        word = next((word for word in unknown if word.startswith("-")), unknown[0])
        parser.error(f"unknown argument {word!r}.{did_you_mean(word.partition('=')[0], parser.flags)}")
    return options


def _no_command(arguments: Sequence[str]) -> NoReturn:
    listing = "".join(f"\n  {name:9}{about}" for name, (*_, about) in _COMMANDS.items())
    about = f"Fast linear, logistic, softmax and Poisson regression.\n\ncommands:{listing}"
    parser = _Parser("", about, "COMMAND [options]")
    parser.add_argument("--version", action="version", version=f"schuss {__version__}")
    if not arguments:
        parser.exit(2, parser.format_help())
    parser.parse_known_args(arguments[:1])
    parser.error(f"unknown command {arguments[0]!r}.{did_you_mean(arguments[0], list(_COMMANDS))}")
