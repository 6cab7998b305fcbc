"""CSV and its kin, in and out."""

import csv
import gzip
import io
import time

import numpy as np
import pytest

from tests.http.checks import (
    assert_problem,
    assert_same,
    multipart,
    read_reply,
    send_head,
    warning_codes,
)
from tests.service import decode, encode, to_json

CSV, TSV = "text/csv", "text/tab-separated-values"
MATRIX = np.array([[1.5, 2, 1200.25], [-4, 0.005, 6], [7, 8, 9.75]])
CLEAN = "1.5,2,1200.25\n-4,0.005,6\n7,8,9.75\n"
NAMED = "a,b,c\n" + CLEAN
GERMAN = NAMED.replace(",", ";").replace(".", ",")
ABC = ["a", "b", "c"]


def put(caller, text, query="", media_type=None):
    body = text.encode() if isinstance(text, str) else text
    headers = {"Content-Type": media_type} if media_type else {}
    return caller.request("PUT", f"/v1/tensors/t?{query}", body, headers)


def read(caller, *arguments):
    """The stored array, the column names, and the codes of the warnings."""
    reply = put(caller, *arguments)
    stored = reply.success()
    codes = [warning["code"] for warning in stored.get("warnings", [])]
    assert reply.headers.get("Linalgd-Warnings", "") == ", ".join(dict.fromkeys(codes))
    return caller.fetch("t"), stored.get("columns"), codes


def savetxt(values, **options):
    np.savetxt(text := io.StringIO(), values, **options)
    return text.getvalue()


def before_each(starts, text):
    return "".join(a + b for a, b in zip(starts, text.splitlines(True), strict=True))


BARE = {
    "clean": CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "Python's csv on Windows": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "byte order mark": "\ufeff" + CLEAN,
    "DOS": CLEAN + "\x1a",
    "blank lines": "\n" + CLEAN.replace("\n", "\n \n\n"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "a separator at each end": CLEAN.replace("\n", ",\n"),
    "all quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "plus signs": CLEAN.replace("8", "+8").replace("0.005", ".5E-2"),
    "savetxt": savetxt(MATRIX),
    "savetxt with a footer": savetxt(MATRIX, footer='the "end', fmt="%10.3f"),
    "tabs and spaces": CLEAN.replace(",2,", " \t2  ").replace(",", " "),
    "MATLAB's save -ascii": savetxt(MATRIX, fmt="%16.7e", delimiter=""),
    "MATLAB's save -tabs": savetxt(MATRIX, fmt="%16.7e\t", delimiter=""),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "thousands": CLEAN.replace("1200.25", '"1,200.25"'),
    "gzip": gzip.compress(CLEAN.encode()),
}
HEADED = {
    "Excel": "\ufeff" + NAMED.replace("\n", "\r\n"),
    "Excel in German": GERMAN,
    "French thousands": GERMAN.replace("1200", "1\u202f200"),
    "Swiss thousands": NAMED.replace(",", ";").replace("1200", "1'200"),
    "German thousands": GERMAN.replace("1200", "1.200"),
    "Excel's Unicode text": NAMED.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big-endian": ("\ufeff" + NAMED).encode("utf-16-be"),
    "Excel's sep line": "sep=;\n" + GERMAN,
    "LibreOffice in French": 'a,b,c\n"1,5",2,"1200,25"\n-4,"0,005",6\n7,8,"9,75"\n',
    "a padded title": "Report of 2024,,\n,,\n" + NAMED,
    "a title with other separators": 'Results; run 3, "final"\t(draft)\n' + NAMED,
    "settings with numbers": "Rate,1000\nChannels,3\n\n" + NAMED,
    "units": NAMED.replace("\n", "\n[m],[s],-\n", 1),
    "groups": "left,,right\n" + NAMED,
    "a table that starts at B1": before_each(",,,,", NAMED),
    "pandas": before_each([",", "0,", "1,", "2,"], NAMED),
    "pandas with dates": before_each([",", "2024-01-01,", "2024-01-02,", "2024-01-03,"], NAMED),
    "R's write.csv": '"","a","b","c"\n' + before_each(['"1",', '"2",', '"3",'], CLEAN),
    "R's write.csv2": '"";' + before_each(["", '"x";', '"y; z";', '"w";'], GERMAN),
    "R's write.table": '"a" "b" "c"\n'
    + before_each(['"1" ', '"2" ', '"3" '], CLEAN.replace(",", " ")),
    "the same without quotes": before_each(["", "1\t", "2\t", "3\t"], NAMED.replace(",", "\t")),
    "savetxt with a header": savetxt(MATRIX, delimiter=",", header='a "note\na,b,c'),
    "a long preamble": "# 1, 2\n" * 3000 + NAMED,
}
TITLED = {
    "a title": "Measurements\n" + CLEAN,
    "a title with a number": "Results of the run 7\n" + savetxt(MATRIX),
    "Octave": "# name: A\n# type: matrix\n# rows: 3\n# columns: 3\n" + savetxt(MATRIX) + "\n\n",
    "percent comments": "% from MATLAB\n" + CLEAN,
}


@pytest.mark.parametrize("media_type", [None, CSV])
def test_tables_as_programs_write_them(caller, media_type):
    for tables, names, codes in [
        (BARE, None, []),
        (HEADED, ABC, ["header_skipped"]),
        (TITLED, None, ["header_skipped"]),
    ]:
        for name, text in tables.items():
            values, *rest = read(caller, text, "", media_type)
            assert (values.tolist(), *rest) == (MATRIX.tolist(), names, codes), name


NAN, INF = np.nan, np.inf
SKIPPED, AMBIGUOUS = ["header_skipped"], ["ambiguous_table"]
YEARS = "2019,2020\n1.5,2.5\n"
MIXED = 'name,x,when,y\n"Doe, J",1.5,2024-01-01,2\n"two\nlines",3,,4\n'
LOGGED = (
    "Device,LX\nSerial,40213\nGain,1.0,2.0\n\nTime,A,B\n,mV,V\n"
    "2025-01-01 00:00,1.5,2\n2025-01-01 01:00,3,4\n"
)
READINGS = [
    ("1.5\n2\n\n", "", [1.5, 2], None, []),
    ("x\n1.5\n", "", [1.5], ["x"], SKIPPED),
    ("Title,\n,\n1.5\n2\n", "", [1.5, 2], ["Title"], SKIPPED),
    ('"1,5"\n"2,25"\n', "", [1.5, 2.25], None, []),
    ("1.5,2,3\n", "", [[1.5, 2, 3]], None, []),
    ("na,NaN\n-inf,INFINITY\n", "", [[NAN, NAN], [-INF, INF]], None, []),
    ("EU,NA\n1.5,NA\n", "", [[1.5, NAN]], ["EU", "NA"], SKIPPED),
    ("0,1,2\n3,4,5\n", "", [[0, 1, 2], [3, 4, 5]], None, []),
    ("1,-2\n3,4\n", "", [[1, -2], [3, 4]], None, []),
    ("a,b\n1,5\n2,5\n", "", [[1, 5], [2, 5]], ["a", "b"], SKIPPED),
    ("1,2\n3,4\n", "", [[1, 2], [3, 4]], None, AMBIGUOUS),
    ("1,5\n2,5\n", "separator=comma", [[1, 5], [2, 5]], None, []),
    ("1,5\n2,5\n", "decimal=.", [[1, 5], [2, 5]], None, []),
    ("x\n1,5\n2\n", "decimal=,", [1.5, 2], ["x"], SKIPPED),
    ("1,5\n2,5\n", "separator=%3B", [1.5, 2.5], None, []),
    ('"1,5","2,5"\n', "decimal=comma", [[1.5, 2.5]], None, []),
    ("1|2\n3|4\n", "separator=|", [[1, 2], [3, 4]], None, []),
    ("1\t\t2\n3\t4\n", "separator=space", [[1, 2], [3, 4]], None, []),
    ('"1,234",5\n6,7\n', "decimal=point", [[1234, 5], [6, 7]], None, []),
    ("1.234;5\n6;7\n", "decimal=comma", [[1234, 5], [6, 7]], None, []),
    ("1,234;5\n6;7\n", "", [[1.234, 5], [6, 7]], None, []),
    (YEARS, "header=true", [[1.5, 2.5]], ["2019", "2020"], SKIPPED),
    (YEARS, "header=false", [[2019, 2020], [1.5, 2.5]], None, []),
    ("Sales\n" + YEARS, "header=true", [[1.5, 2.5]], ["2019", "2020"], SKIPPED),
    ("a,b\n1.5,2\n", "header=true", [[1.5, 2]], ["a", "b"], SKIPPED),
    ("land,2019,2020\nDE,1.5,2\n", "columns=2020", [2], ["2020"], SKIPPED),
    (",0,1\n0,1.5,2\n1,3,4\n", "", [[1.5, 2], [3, 4]], ["0", "1"], SKIPPED),
    (",0\n0,1.5\n1,3\n", "", [1.5, 3], ["0"], SKIPPED),
    ('"1","2"\n1.5,2\n', "", [[1.5, 2]], ["1", "2"], SKIPPED),
    ("0\n1.5\n", "", [0, 1.5], None, AMBIGUOUS),
    ("\n1.5\n2\n", "", [1.5, 2], None, AMBIGUOUS),
    ("1,2.5\n3,4", "", [[1, 2.5], [3, 4]], None, []),
    ("1,2.5", "", [[1, 2.5]], None, AMBIGUOUS),
    ("1.5,2\n,\n,\n", "", [[1.5, 2]], None, AMBIGUOUS),
    ("a,b\n,\n1,\n,\n", "empty=nan", [[NAN] * 2, [1, NAN], [NAN] * 2], ["a", "b"], SKIPPED),
    (",1,2\n3,4,\n", "empty=nan", [[NAN, 1, 2], [3, 4, NAN]], None, []),
    ('x\n""\n1\n\n2\n""\n\n', "empty=nan", [NAN, 1, NAN, 2, NAN], ["x"], SKIPPED),
    (",a,b\nx,,\ny,1,2\n", "empty=nan", [[NAN, NAN], [1, 2]], ["a", "b"], SKIPPED),
    (MIXED, "columns=y,X", [[2, 1.5], [4, 3]], ["y", "x"], SKIPPED),
    (MIXED, "columns=4", [2, 4], ["y"], SKIPPED),
    ("5.1,3,setosa\n4.9,2,setosa\n", "columns=1-2", [[5.1, 3], [4.9, 2]], None, []),
    (CLEAN, "columns=2-", MATRIX[:, 1:], None, []),
    ('"a, b",c\n1.5,2\n', "columns=a,%20b", [1.5], ["a, b"], SKIPPED),
    ('"a, b",c\n1.5,2\n', "columns=c,%22a,%20b%22", [[2, 1.5]], ["c", "a, b"], SKIPPED),
    ('"<b>""\x01",Größe\n1.5,2\n', "", [[1.5, 2]], ['<b>"\x01', "Größe"], SKIPPED),
    ("Größe\n1\n".encode("cp1252"), "", [1], ["Gr\ufffd\ufffde"], SKIPPED),
    ("  a b\n0 1.5 2\n1 3 4\n", "", [[1.5, 2], [3, 4]], ["a", "b"], AMBIGUOUS + SKIPPED),
    ("My data\n0 1.5 2\n1 3 4\n", "header=false", [[0, 1.5, 2], [1, 3, 4]], None, SKIPPED),
    ("a b\n1 1.5 2\n5 3 4\n", "", [[1, 1.5, 2], [5, 3, 4]], None, AMBIGUOUS + SKIPPED),
    ("a b\n1 1.5 2\n5 3 4\n", "header=true", [[1.5, 2], [3, 4]], ["a", "b"], SKIPPED),
    ('"1" 1.5\n"2" 3\n', "", [[1, 1.5], [2, 3]], None, AMBIGUOUS),
    ("q,n\n5 Jan 2020,3\n2000 Q1,4\n", "columns=n", [3, 4], ["n"], SKIPPED),
    (",1,2\n0,1.5,\n1,2.5,3\n", "empty=nan", [[1.5, NAN], [2.5, 3]], ["1", "2"], SKIPPED),
    ('"0.1","0.5"\n1.5,2\n', "", [[1.5, 2]], ["0.1", "0.5"], SKIPPED),
    ("site,10,20\na,1.5,2\n", "columns=2-", [[10, 20], [1.5, 2]], None, AMBIGUOUS),
    ("400,410,420\n1.5,2,3\n", "", [[400, 410, 420], [1.5, 2, 3]], None, AMBIGUOUS),
    ("2020-01,2020-02\n1.5,2\n", "header=true", [[1.5, 2]], ["2020-01", "2020-02"], SKIPPED),
    ("By,Ann\nAt,Lab\ntime,height\n1.5,2\n", "", [[1.5, 2]], ["time", "height"], SKIPPED),
    ("time,speed\ns,m/s\n1.5,2\n", "", [[1.5, 2]], ["time", "speed"], SKIPPED),
    ("n,x,y\nA,absent,failed\nB,1.5,2\n", "columns=y", [2], ["y"], SKIPPED + AMBIGUOUS),
    ("n,x,y\nA,bad,1\nB,NA,NA\nC,3,4\nD,5,6\n", "columns=y", [1, NAN, 4, 6], ["y"], SKIPPED),
    ("n,x\na,1\n#2,2\n% up,3\n# b,4\n", "columns=x", [1, 2, 3], ["x"], SKIPPED + AMBIGUOUS),
    ("1.5,2\n#3,4\n# 5,6\n", "", [[1.5, 2]], None, []),
    ("x,#n\n1.5,2\n", "columns=%23n,x", [[2, 1.5]], ["#n", "x"], SKIPPED),
    ("x\n1,234.5\n7\n", "separator=tab&decimal=point", [1234.5, 7], ["x"], SKIPPED),
    (LOGGED, "columns=A,B", [[1.5, 2], [3, 4]], ["A", "B"], SKIPPED),
    (LOGGED.replace("V\n", "V\nGain,1,2\n"), "columns=B", [2, 4], ["B"], SKIPPED + AMBIGUOUS),
    ("Serial,4\nRate,6\nTime,A\n00:00,1.5\n", "columns=A", [1.5], ["A"], SKIPPED),
    (LOGGED.replace("1.5,2", "ERR,-999"), "columns=3&missing=x,-999", [NAN, 4], ["B"], SKIPPED),
    ("7,8\n9\na,b\n1.5,2\n", "skip=2", [[1.5, 2]], ["a", "b"], SKIPPED),
    ("1.234\t5\n987\t6\n", "", [[1.234, 5], [987, 6]], None, AMBIGUOUS),
    (f"{2**53 + 1}\n1\n", "", [2.0**53, 1], None, ["precision_lost"]),
]  # fmt: skip


@pytest.mark.parametrize(("text", "query", "values", "names", "codes"), READINGS)
def test_readings(caller, text, query, values, names, codes):
    got, *rest = read(caller, text, query)
    assert_same(got, np.array(values, float))
    assert rest == [names, codes]


MALFORMED, INVALID, MISMATCH = "malformed_body", "invalid_argument", "shape_mismatch"
LONG = "1.5,2\n" * 5000
REFUSALS = [
    (NAMED.replace("0.005", ""), "", MALFORMED, ["line 3, column 2", "empty=nan"]),
    (CLEAN.replace("1.5", ""), "", MALFORMED, ["line 1, column 1", "empty=nan"]),
    (NAMED.replace("9.75", ""), "", MALFORMED, ["line 4, column 3", "empty=nan"]),
    (NAMED.replace("\n-4", "\n,,\n-4"), "", MALFORMED, ["line 3, column 1", "empty"]),
    (NAMED.replace("c\n", "c\n,,\n"), "", MALFORMED, ["line 2, column 1", "empty"]),
    ("1\n\n2\n", "", MALFORMED, ["line 2, column 1", "empty=nan"]),
    (CLEAN.replace("1.5", "oops"), "", MALFORMED, ["line 1, column 1", "oops", "header=true"]),
    (CLEAN.replace("1200.25", "5%"), "", MALFORMED, ["line 1, column 3", '"5%"']),
    (CLEAN.replace("-4", "#N/A"), "", MALFORMED, ["line 2, column 1", "#N/A"]),
    ("x\n#DIV/0!\n1\n", "", MALFORMED, ["line 2, column 1", "#DIV/0!"]),
    ("x\nn/a\n1\n", "", MALFORMED, ["line 2, column 1", "NA if it is missing"]),
    (NAMED + NAMED, "", MALFORMED, ["line 5, column 1"]),
    (NAMED + "Total,10,\n", "", MALFORMED, ["line 5, column 1", "Total"]),
    (NAMED, "header=false", MALFORMED, ["line 1, column 1"]),
    (MIXED, "", MALFORMED, ["line 2, column 1", "Doe, J", "columns="]),
    (MIXED + "x,y,z,5\n", "columns=2", MALFORMED, ["line 5, column 2"]),
    ("Results\n1.5,2\nx,3\n", "", MALFORMED, ["line 3, column 1"]),
    (LONG + "1,0x10\n", "", MALFORMED, ["line 5001, column 2", "0x10"]),
    (LONG + '1,"2,5"\n', "", MALFORMED, ["line 5001, column 2", "line 1 has", "decimal="]),
    (LONG + "1,1e999\n", "", INVALID, ["line 5001, column 2", "too large"]),
    (LONG + '1,"2\n3,4\n', "", MALFORMED, ["line 5001, column 2", "never closed"]),
    ('1,2\n3,"4\n' + LONG * 3, "", MALFORMED, ["line 2, column 2", "never closed"]),
    (LONG + "1,\0\n", "", MALFORMED, ["line 5001", "binary"]),
    (LONG + "1\n", "", MISMATCH, ["line 5001, column 2", "missing"]),
    (LONG.replace("\n", ",\n") + "1,2,3\n", "", MISMATCH, ["line 5001, column 3", "too many"]),
    (NAMED.replace(",1200.25", ""), "", MISMATCH, ["line 2, column 3"]),
    ("a,b\n1,5,2,5\n3,5,4,5\n", "", MISMATCH, ["2 names", "4 cells", "decimal commas"]),
    ("a,b,c\n", "", MALFORMED, ["no row of numbers"]),
    ("1|2\n3|4\n", "", MALFORMED, ["separator="]),
    *[
        (text, "", INVALID, ["decimal=comma", "separator=comma"])
        for text in ["1,5\n2,25\n", "x\n1,2\n3,4\n", "1,2\n3\n", "1,2\n3,04\n", "1,2E-03\n3,4\n"]
    ],
    ("price\n1,234.50\n3,456.75\n", "", INVALID, ["line 2", "separator=tab"]),
    *[
        (f"x;y\n{cell};{cell}\n1;2\n3;4\n", "", MALFORMED, ["line 2, column 1", cell])
        for cell in ["<0,01", "-", "None", "(1,5)", "5%", "\u22121", "1 234", "Err:502"]
    ],
    *[
        (f"x;y\n1,5;2\n{cell};4\n5;6\n", "", MALFORMED, ["line 3, column 1", cell])
        for cell in ["#¡DIV/0!", "#VÆRDI!", "#GETTING_DATA", "######"]
    ],
    ("n,x\nA,absent\nB,absent\nC,1.5\n", "columns=x", MALFORMED, ["line 2, column 2"]),
    (LOGGED.replace("1.5,2", "OVER,ERR"), "columns=A", MALFORMED, ["line 7, column 2", "missing="]),
    (LOGGED, "skiprows=4", INVALID, ["did you mean 'skip'"]),
    ("7,8\n9\na,b\n1.5,2\nx,3\n", "skip=2", MALFORMED, ["line 5, column 1"]),
    ('""\n1.0\n2.0\n', "", MALFORMED, ["line 1, column 1", "empty=nan"]),
    ('n,x\nz,1\n"Big" Joe,2\nAl,3\n"S",5\n', "columns=x", MISMATCH, ["line 3"]),
    (",0,1,2\n0,1.5,2,3\n", "columns=2,3", INVALID, ["only names"]),
    ('"1,234",5\n6,7\n', "", INVALID, ["line 1, column 1", "thousands", "decimal="]),
    ("5;1.234\n6;7\n", "", INVALID, ["line 1, column 2", "thousands", "decimal="]),
    ("1.5;2\n", "decimal=comma", MALFORMED, ["decimal=,"]),
    (YEARS, "", INVALID, ["years", "header=true", "header=false"]),
    ("Sales\n2020,2015,2010\n7,8,9\n", "", INVALID, ["line 2", "years"]),
    ("0,1,2\n" + CLEAN, "", INVALID, ["pandas", "header=true"]),
    ("x\n1 0.5\n2 0.7\n", "", INVALID, ["title", "header=true"]),
    (NAMED, "columns=d", INVALID, ["'d'", "a, b, c"]),
    (CLEAN, "columns=0", INVALID, ["from 1 to 3", "no names"]),
    (CLEAN, "columns=2-4", INVALID, ["from 1 to 3"]),
    ("a,a\n1.5,2\n", "columns=a", INVALID, ["2 of", "number"]),
    (CLEAN, "separator=x", INVALID, ["semicolon"]),
    (CLEAN, "decimal=%3B", INVALID, ["point or comma"]),
    (CLEAN, "empty=0", INVALID, ["nan"]),
    (CLEAN, "sep=,", INVALID, ["did you mean 'separator'"]),
    ("[1, 2]", "columns=1", INVALID, ["for a table"]),
    (CLEAN.encode("utf-16")[:-1], "", MALFORMED, ["UTF-16", "cut short"]),
    (CLEAN.encode("utf-16-le"), "", MALFORMED, ["binary", "UTF-8"]),
]


@pytest.mark.parametrize(("text", "query", "code", "says"), REFUSALS, ids=range(len(REFUSALS)))
def test_a_refusal_names_the_place_and_the_remedy(caller, text, query, code, says):
    caller.put("t", [1])
    reply = put(caller, text, query, CSV)
    for words in says:
        assert_problem(reply, 400, code, says=words)
    assert caller.fetch("t") == [1]


def test_json_stays_json(caller):
    for text, shape in [
        ("5", []),
        ("-1e3\n", []),
        ('"NaN"', []),
        ("true", []),
        (" [[1],\n[2]]", [2, 1]),
    ]:
        for media_type in None, CSV:
            assert put(caller, text, "", media_type).success()["shape"] == shape
    assert read(caller, "+5\n", "", CSV)[0].shape == (1,)
    assert read(caller, "[m],[s]\n1.5,2\n", "", CSV)[1] == ["[m]", "[s]"]
    headers = {"Content-Type": CSV}
    assert caller.request("POST", "/v1/abs", b'{"x": -1}', headers).status == 200
    reply = caller.request("POST", "/v1/abs", CLEAN.encode(), headers)
    assert_problem(reply, 415, "unsupported_media_type", says="curl -F")
    assert_problem(
        caller.request("POST", "/v1/abs", CLEAN.encode()), 400, MALFORMED, says="curl -F"
    )


def test_a_table_whose_line_ends_curl_removed_is_refused(caller):
    reply = put(caller, "1,2,34,5,6", "", "application/x-www-form-urlencoded")
    assert_problem(reply, 400, MALFORMED, says="curl -T")


def test_the_sample_takes_little_time_whatever_its_rows(caller):
    began = time.monotonic()
    assert put(caller, "NA\n" + "NA,\nNA,,\nNA,,,\nNA,,,,\n" * 25_000, "", CSV).status == 201
    assert time.monotonic() < began + 2


def test_numbers_are_rounded_correctly(caller, rng):
    values = rng.integers(0, 2**63 - 2**52, (3000, 7), np.uint64).view(float)
    assert_same(read(caller, savetxt(values, delimiter=","))[0], values)
    hard = ["9007199254740993.0", "2.2250738585072011e-308", "1e-400", "-0", "0." + "3" * 900]
    assert_same(read(caller, "\n".join(hard))[0], np.array([float(text) for text in hard]))
    wide = rng.standard_normal((12, 30_000))
    assert_same(read(caller, savetxt(wide, header="wide"))[0], wide)


def test_tables_in_forms_tiles_and_programs(client):
    parts = {"a": NAMED, "b": "b\n1\n2\n3\n", "transpose_a": "true"}
    reply = client.request("POST", "/v1/gemm", *multipart(parts)).success()
    assert_same(decode(reply["result"]), MATRIX.T @ [1, 2, 3])
    assert warning_codes(reply) == SKIPPED * 2
    assert reply["meta"]["warnings"][1]["detail"].startswith("in 'b', skipped")
    reply = client.request("POST", "/v1/sum?columns=b,a", *multipart({"x": NAMED, "axis": "0,1"}))
    assert decode(reply.success()["result"]) == pytest.approx(MATRIX[:, :2].sum())
    reply = client.request("POST", "/v1/det", *multipart({"a": "1.5,2\n3,\n"}))
    assert_problem(reply, 400, MALFORMED, "/a", "line 2, column 2")
    for parts in {"x": "1,5\n2,5\n", "decimal": "comma"}, {"decimal": "comma", "x": NAMED}:
        reply = client.request("POST", "/v1/sum", *multipart(parts))
        assert_problem(reply, 400, INVALID, f"/{next(iter(parts))}", "in the query string")
    stored = put(client, NAMED).success()
    client.request("PATCH", "/v1/tensors/t?append=true", GERMAN.encode()).success()
    assert_same(client.result("positive", x=stored | {"shape": None}), np.vstack([MATRIX] * 2))
    body, headers = multipart({"m": NAMED, "outputs": '{"m": "$m"}'})
    job = client.request("POST", "/v1/program", body, headers | {"Prefer": "respond-async"}).json
    reply = client.get(f"/v1/jobs/{job['id']}/result?wait_s=30")
    assert [set(warning) for warning in reply["meta"]["warnings"]] == [{"code", "detail"}]
    assert client.request("DELETE", f"/v1/jobs/{job['id']}").status == 204


def test_a_table_reads_the_same_wherever_it_is_cut(caller):
    table = ("#" * 500 + "\n" + GERMAN).replace("\n", "\r\r\n")
    for file in table.encode(), gzip.compress(table.encode("utf-16")):
        body, headers = multipart({"x": file})
        head = f"Content-Type: {headers['Content-Type']}\r\n"
        for step in 1, 3, 7:
            with send_head(caller, "/v1/positive", len(body), head) as sock:
                for at in range(0, len(body), step):
                    sock.sendall(body[at : at + step])
                    time.sleep(0.0001)
                assert_same(decode(read_reply(sock).success()["result"]), MATRIX)


def test_writing(client, rng):
    def post(accept, op="positive", **fields):
        body = to_json(fields | {"promotion": "standard", "order": "F"})
        return client.request("POST", f"/v1/{op}", body, {"Accept": accept})

    values = np.append(rng.standard_normal(9), [NAN, -INF, 5e-324]).reshape(4, 3)
    for media_type, separator in (CSV, ","), (TSV, "\t"):
        reply = post(media_type, x=values)
        assert reply.headers["Content-Type"] == media_type
        rows = csv.reader(reply.body.decode().splitlines(), delimiter=separator)
        assert_same(np.array(list(rows), float), values)
        assert_same(read(client, reply.body)[0], values)
    assert post(CSV, x=[2**62 + 1, -3]).body == b"4611686018427387905\n-3\n"
    assert post(CSV, x=0.5).body == b"0.5\n"
    assert post(CSV, x=encode(np.ones((1, 2)), "bfloat16")).body == b"1.0,1.0\n"
    assert post("text/*", x=1.0).body.startswith(b"%%MatrixMarket")
    for reply, says in [
        (post(CSV, x=[[[1]]]), "[1, 1, 1]"),
        (post(CSV, x=np.array([1j])), "complex"),
        (post(CSV, "eye", shape=[2, 2], keep_sparse=True), "sparse"),
    ]:
        assert_problem(reply, 406, "not_acceptable", says=says)
