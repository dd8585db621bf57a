"""What a test does when a program that it needs is not installed."""

import os
import shutil

import pytest


def unavailable(how_to_get):
    """Fail in CI, where every test must run; elsewhere skip, and say how to get the program."""
    if os.environ.get("CI") == "true":
        pytest.fail(how_to_get, pytrace=False)
    pytest.skip(how_to_get)


def program(name, how_to_get):
    """The path of a program on PATH."""
    return shutil.which(name) or unavailable(f"{name} is not installed: {how_to_get}")
