"""Public test data, which is read in place and is no part of the repository."""

import os
from pathlib import Path

import pytest

from tests.service import ROOT


def public_data(folder):
    path = Path(os.environ.get("LINALGD_TEST_DATA", ROOT.parent / "shared" / "data")) / folder
    if not path.is_dir():
        pytest.skip(f"{path} is absent; LINALGD_TEST_DATA names the folder of public test data")
    return path
