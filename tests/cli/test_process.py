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
