"""A client's text comes back as the same text, in valid JSON."""

from tests.http.checks import assert_problem


def test_an_outputs_name_may_hold_anything(cpu_server):
    name = 'a "b" \\ \n\x01 é😀'
    steps = [{"op": "eye", "shape": [1, 1], "as": "e"}]
    assert list(cpu_server.call("program", steps=steps, outputs={name: "$e"})) == [name, "meta"]


def test_a_detail_that_is_cut_inside_a_character_keeps_the_whole_ones(cpu_server):
    for padding in ["", "a", "aa"]:
        reply = cpu_server.request("GET", f"/{padding}{'%E2%82%AC' * 60}")
        assert_problem(reply, 404, "not_found", None, f"/{padding}{'€' * 32}")
