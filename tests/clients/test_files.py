"""Files as pandas, R and safetensors really write them, stored by the Python client."""

import linalgd
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import scipy.sparse

from tests.service import Server
from tests.tools import run

VALUES = np.array([[1.5, 2, 1200.25], [-4, np.nan, 6], [7, 8, 1e-30]])
FRAME = pd.DataFrame(VALUES, columns=["a", "B, in m", "c"])


@pytest.fixture(scope="module")
def c():
    with Server("--backend", "cpu") as server, linalgd.Client(server.url) as client:
        yield client


def assert_holds(handle, values, columns):
    np.testing.assert_array_equal(handle.numpy(), values, strict=True)
    assert handle.columns == columns


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("index", [True, False])
def test_pandas(c, tmp_path, index):
    for name, options in [
        ("t.csv", {}),
        ("t.csv.gz", {"sep": ";", "decimal": ","}),
        ("t.zip", {"quoting": 1, "lineterminator": "\r\n"}),
        ("t.tsv", {"sep": "\t", "encoding": "utf-16"}),
        ("t.tar.gz", {"encoding": "utf-8-sig"}),
    ]:
        FRAME.to_csv(tmp_path / name, index=index, **options)
        assert_holds(c.put("t", tmp_path / name, empty="nan"), VALUES, list(FRAME))
    picked = c.put("t", str(tmp_path / "t.csv"), columns=["B, in m", "a"], empty="nan")
    assert_holds(picked, VALUES[:, [1, 0]], ["B, in m", "a"])


@pytest.mark.filterwarnings("ignore::linalgd.ServerWarning")
def test_r(c, tmp_path):
    calls = [
        f"{write}(m, '{write}-{i}', {options})"
        for write in ["write.csv", "write.csv2", "write.table"]
        for i, options in enumerate(["", "row.names = FALSE", "quote = FALSE"])
    ]
    calls += ["write.table(m, 'bare', col.names = FALSE, row.names = FALSE, sep = '\\t')"]
    matrix = "m <- matrix(c(1.5, -4, 7, 2, NA, 8, 1200.25, 6, 1e-30), 3)"
    script = tmp_path / "write.R"
    script.write_text("\n".join([matrix, *calls]).replace(", )", ")"))
    run("Rscript", script, cwd=tmp_path)
    files = set(tmp_path.iterdir()) - {script}
    assert len(files) == len(calls)
    for file in files:
        assert_holds(c.put("t", file), VALUES, None if file.name == "bare" else ["V1", "V2", "V3"])


def test_data_frames(c):
    assert_holds(c.put("t", FRAME), VALUES, list(FRAME))
    assert_holds(c.put("t", FRAME, columns="c"), VALUES[:, 2], ["c"])
    mixed = pd.DataFrame({"n": pd.array([1, None], "Int64"), "b": [True, False], "s": ["x", "y"]})
    assert_holds(c.put("t", mixed, columns=["n", "b"]), np.array([[1, 1], [np.nan, 0]]), ["n", "b"])
    assert_holds(c.put("t", mixed["n"]), np.array([1, np.nan]), None)
    large = pd.DataFrame({0: pd.array([2**62 + 1], "Int64"), 1: [True]})
    assert_holds(c.put("t", large), np.array([[2**62 + 1, 1]]), ["0", "1"])
    with pytest.raises(TypeError, match=r"\['s'\] do not hold numbers"):
        c.put("t", mixed)
    for x, option in [(VALUES, "columns"), (FRAME, "empty")]:
        with pytest.raises(TypeError, match=f"{option} is no option"):
            c.put("t", x, **{option: "nan"})


def test_archives_and_mistakes(c, tmp_path):
    weights = {"layer.0.weight": VALUES.astype("float16"), "steps": np.array(7)}
    safetensors.numpy.save_file(weights, tmp_path / "m.safetensors", {"format": "np"})
    stored = c.put_all(tmp_path / "m.safetensors", "M.")
    for name, values in weights.items():
        assert_holds(stored[f"M.{name}"], values, None)
    scipy.sparse.save_npz(tmp_path / "k.npz", scipy.sparse.eye_array(3))
    assert c.put("k", tmp_path / "k.npz").numpy().nnz == 3
    (tmp_path / "t.csv").write_text("1,2\n3,4\n")
    with pytest.warns(linalgd.ServerWarning, match="ambiguous_table"):
        c.put("t", tmp_path / "t.csv")
    (tmp_path / "t.csv").write_text("")
    with pytest.raises(linalgd.Error, match="no row of numbers"):
        c.put("t", tmp_path / "t.csv")
    with pytest.raises(FileNotFoundError):
        c.put("t", "absent.csv")
