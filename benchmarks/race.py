"""The default solver against tuned peers: the time to a relative objective gap of 1e-6.

    python -m benchmarks.race [WORD...] [--data FOLDER]

Each peer tightens its tolerance until it is there. Schuss gets no setting but the penalty. The picture of
gap against time goes to benchmarks/results/race.png.
"""

import argparse
import multiprocessing
import os
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.pairs import best_time, spelled
from benchmarks.rivals import PACKAGES, PENALISE_INTERCEPT, rivals
from benchmarks.workloads import SYNTHETIC, Workload, public

GAP = 1e-6
PICTURE = Path(__file__).parent / "results" / "race.png"
# (seconds, gap) for each tolerance of a peer, or each epoch of Schuss.
Course = list[tuple[float, float]]


def _least(job: Workload, intercept: bool = True) -> float:
    model = job.model(tol=1e-12, fit_intercept=intercept).fit(job.X, job.y)
    return job.objective(model.coef_, model.intercept_)


def _walk(job: Workload, name: str, least: float, give_up: float, pipe: Any) -> None:
    """Send a peer's time and gap at ever tighter tolerances. This runs in a process of its own."""
    warnings.simplefilter("ignore")
    os.dup2(2, 1)  # what a peer prints stays out of the table
    rival, tied = rivals(job)[name], job.with_ones() if name.startswith(PENALISE_INTERCEPT) else None
    rival(0.5)  # imports and compiles
    for tol in 10 ** -np.arange(1, 10.1, 0.5):
        time.sleep(0.1)  # BLAS's threads spin for a while
        began = time.perf_counter()
        coef, intercept = rival(float(tol))
        seconds = time.perf_counter() - began
        value = tied.objective(np.append(coef, intercept), 0) if tied else job.objective(coef, intercept)
        gap = value / least - 1
        if gap <= GAP and seconds < give_up:
            pipe.send((seconds, gap))
            seconds = min(seconds, best_time(lambda tol=float(tol): rival(tol))[0])
        pipe.send((seconds, gap))
        if gap <= GAP or seconds > give_up:
            return


def _peer_course(job: Workload, name: str, least: float, give_up: float) -> Course:
    context = multiprocessing.get_context("spawn")
    reader, writer = context.Pipe(duplex=False)
    process = context.Process(target=_walk, args=(job, name, least, give_up, writer))
    process.start()
    writer.close()
    course: Course = []
    try:
        while reader.poll(3 * give_up + (1 if course else 25 if name == "skglm" else 6)):
            course.append(reader.recv())
    except EOFError:
        pass
    process.kill()
    process.join()
    return course


def _arrival(course: Course) -> float:
    return min((seconds for seconds, gap in course if gap <= GAP), default=np.inf)


def race(job: Workload) -> tuple[dict[str, Course], str]:
    """Everyone's course, and the method that Schuss chose."""
    least = _least(job)
    time.sleep(0.2)
    seconds, model = best_time(lambda: job.model().fit(job.X, job.y), 1.0)
    history, gap = model.history_, job.objective(model.coef_, model.intercept_) / least - 1
    times = np.minimum(history.seconds * seconds / history.seconds[-1], seconds)
    # Only the end counts as an arrival, since only then does the user have the model.
    courses = {"Schuss": [*zip(times, np.maximum(history.loss / least - 1, 1.01 * GAP), strict=True)][:-1]}
    courses["Schuss"].append((seconds, gap))
    give_up = 20.0
    for name in rivals(job):
        own = _least(job.with_ones(), False) if name.startswith(PENALISE_INTERCEPT) else least
        courses[name] = _peer_course(job, name, own, give_up)
        give_up = min(give_up, 1.5 * _arrival(courses[name]))
    # The optimum is Schuss's own at a tight tolerance. A peer that went below it would prove that wrong.
    assert all(gap > -1e-8 for course in courses.values() for _, gap in course)
    return courses, model.method_


def draw(races: dict[str, dict[str, Course]]) -> None:
    """One panel of gap against time for each workload."""
    lines = -(-len(races) // 3)
    figure = Figure(figsize=(12, 2.7 * lines), layout="constrained")
    panels = figure.subplots(lines, 3, squeeze=False).ravel()
    for axes, (title, courses) in zip(panels, races.items(), strict=False):
        fastest = sorted(
            (name for name in courses if courses[name]), key=lambda name: _arrival(courses[name])
        )
        for name, colour in zip(
            sorted(fastest[:4], key="Schuss".__ne__),
            ("#D55E00", "#0072B2", "#009E73", "#777777"),
            strict=False,
        ):
            seconds, gaps = np.transpose(courses[name])
            axes.loglog(
                seconds, np.maximum(gaps, 1e-10), ".-" if name == "Schuss" else ".:", color=colour, label=name
            )
        axes.axhline(GAP, color="black", linewidth=0.6)
        axes.set(xlabel="seconds", ylabel="relative gap")
        axes.set_title(title, parse_math=False)
        axes.tick_params(which="minor", labelbottom=False)
        axes.legend(fontsize=7)
    for axes in panels[len(races) :]:
        axes.set_visible(False)
    PICTURE.parent.mkdir(exist_ok=True)
    figure.savefig(PICTURE, dpi=80)


def main(words: Sequence[str] = (), folder: Path | None = None) -> None:
    makers: dict[str, Callable[[], Workload]] = SYNTHETIC | dict(public(folder) if folder else ())
    print("| Workload | Shape | Method | Schuss | Gap | Fastest peer | Peer's time | Speed-up |")
    print("|---|---|---|--:|--:|---|--:|--:|")
    races, ratios = {}, []
    for name, make in makers.items():
        if words and not any(word in name for word in words):
            continue
        try:
            job = make()
        except ValueError as error:
            print(f"Skipped {name}: {error}", file=sys.stderr)
            continue
        races[name], method = race(job)
        (own, gap), peers = (
            races[name]["Schuss"][-1],
            {k: _arrival(v) for k, v in races[name].items() if k != "Schuss"},
        )
        peer = min(peers, key=peers.__getitem__)
        ratios += [peers[peer] / own * (gap <= GAP)] * bool(peers[peer] < np.inf)
        rival = (
            f"{peer} | {spelled(peers[peer])} | {ratios[-1]:.1f}x"
            if peers[peer] < np.inf
            else "none arrived | |"
        )
        shape = "{:,} × {:,}".format(*job.X.shape)
        print(f"| {name} | {shape} | {method} | {spelled(own)} | {max(gap, 0):.0e} | {rival} |", flush=True)
    if ratios:
        print(
            f"\nGeometric mean {geometric_mean(ratios) if min(ratios) else 0:.1f}x, worst {min(ratios):.1f}x."
        )
        draw(races)
    if missing := [package for package in PACKAGES if not find_spec(package)]:
        print(f"Not installed: {', '.join(missing)}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    main(arguments.words, arguments.data)
