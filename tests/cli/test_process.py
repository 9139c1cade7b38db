"""What only a real process can show."""

import os
import subprocess
import sys
import time
from pathlib import Path
from subprocess import PIPE

import pytest
from numpy.testing import assert_array_equal

import schuss

SCHUSS = [sys.executable, "-m", "schuss"]


def test_help_has_examples_and_loads_no_numerical_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *SCHUSS[1:], "fit", "--help"], capture_output=True
    )
    assert done.returncode == 0 and b"schuss fit loans.csv" in done.stdout
    assert b"numpy" not in done.stderr and b"rich" not in done.stderr


@pytest.mark.skipif(os.name != "posix", reason="Windows reports a closed pipe otherwise")
def test_standard_input_is_read_and_a_closed_pipe_is_quiet(loans):
    reader, writer = os.pipe()
    os.close(reader)
    line = [*SCHUSS, "fit", "-", "--target", "late", "--family", "logistic", "-o", "m.json"]
    done = subprocess.run(line, input=Path("loans.csv").read_bytes(), stdout=writer, stderr=PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")
    assert schuss.load("m.json").classes_.tolist() == ["no", "yes"]


def test_a_command_skips_the_imports_that_it_has_no_use_for():
    script = """
import sys
from schuss.cli import main
assert main() == 0 and "scipy.stats.distributions" not in sys.modules
from scipy.stats import norm
assert norm.cdf(0) == 0.5
"""
    model = Path(__file__).parents[1] / "fixtures" / "model-v1.json"
    done = subprocess.run([sys.executable, "-c", script, "show", model], capture_output=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs a shell, and /dev/stdout")
def test_a_closed_standard_output_is_quiet_and_an_appended_one_keeps_its_lines(command):
    command("fit loans.csv --target late -o m.json")
    Path("all.csv").write_text("kept\n")
    line = '"$@" show m.json >&- && "$@" predict m.json loans.csv -o /dev/stdout >> all.csv'
    done = subprocess.run(["sh", "-c", line, "sh", *SCHUSS], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert Path("all.csv").read_text().startswith("kept\nprediction,p_no,p_yes\n")


def test_a_killed_fit_resumes_and_ends_with_the_same_model(command):
    line = "fit loans.csv --target late --optimizer sgd --learning-rate 0.01 --max-epochs 30000 --tol none"
    command(f"{line} -o unbroken.json")
    line += " --checkpoint c.json -o m.json"
    with subprocess.Popen([*SCHUSS, *line.split()], stdout=PIPE, stderr=PIPE) as process:
        while process.poll() is None and not Path("c.json").exists():
            time.sleep(0.002)
        process.kill()
    assert "Resuming" in command(line).err
    assert_array_equal(schuss.load("m.json").coef_, schuss.load("unbroken.json").coef_)
    refused = command(f"{line} --l2 0.1")
    assert refused.status == 2 and "differs in l2" in refused.err
