"""Graph export."""

import html
import json
import re

import pytest

from fanin import Step, Workflow, optional

HOSTILE = [
    "end",
    'a"]; click n0 "https://example.com',
    '" -> "x',
    "back\\",
    "back\\\\",
    "\\N",
    "two\nlines",
    "two\\nlines",
    "<img src=x onerror=alert(1)>",
    "%%{init: {}}%%",
    "`**bold**` _slanted_",
    "#quot; &lt;",
    "$$x$$ fa:fa-car",
    "direction TB",
    "--> n1",
    "\x1b[31m",
    "données 数据",
]


def step(name, **options):
    return Step(name, lambda: None, **options)


def edges(*steps, **options):
    return {tuple(edge.values()) for edge in Workflow("w", steps, **options).graph().to_dict()["edges"]}


def test_a_graph_has_its_nodes_and_edges_as_written():
    a = step("a", on_success="yes", on_failure="no")
    graph = Workflow("w", [a, step("yes"), step("no"), step("b", depends_on=[a, "a", optional("no")])]).graph()
    data = json.loads(json.dumps(graph.to_dict()))
    assert [node.name for node in graph.nodes] == [node["id"] for node in data["nodes"]] == ["a", "yes", "no", "b"]
    assert data["edges"] == [
        {"from": "a", "to": "yes", "label": "onSuccess"},
        {"from": "a", "to": "no", "label": "onFailure"},
        {"from": "a", "to": "b", "label": "dependsOn"},
        {"from": "no", "to": "b", "label": "dependsOn"},
    ]
    assert [edge.optional for edge in graph.edges] == [False, False, False, True]
    assert "n0 -->|onSuccess| n1" in graph.to_mermaid() and '"a" -> "yes" [label="onSuccess"];' in graph.to_dot()


def test_a_sequence_has_next_edges_that_pass_over_targets():
    assert edges(step("a", on_failure="h"), step("b"), step("h"), step("c"), step("tidy", always=True)) == {
        ("a", "h", "onFailure"),
        ("a", "b", "next"),
        ("b", "c", "next"),
        ("h", "c", "next"),
        ("c", "tidy", "next"),
    }


def test_clean_up_is_drawn_after_the_last_steps():
    found = edges(step("a"), step("b", depends_on=["a"]), step("tidy", always=True))
    assert found == {("a", "b", "dependsOn"), ("b", "tidy", "dependsOn")}


@pytest.fixture
def hostile():
    return Workflow(HOSTILE[2], [step(name) for name in HOSTILE]).graph()


def test_names_stay_text_in_mermaid(hostile):
    header, *lines = hostile.to_mermaid().splitlines()
    nodes, arrows = lines[: len(HOSTILE)], lines[len(HOSTILE) :]
    labels = [re.fullmatch(r' +n\d+\["((?:[\w ]|#\d+;|[.,/-])*)"\]', line)[1] for line in nodes]
    assert [re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label) for label in labels] == HOSTILE
    assert header == "flowchart TD" and not any("direction TB" in label or " _" in label for label in labels)
    assert arrows == [f"    n{number} -->|next| n{number + 1}" for number in range(len(HOSTILE) - 1)]


def test_names_stay_text_and_distinct_in_dot(hostile):
    quoted = r'"((?:[^"\\\n]|\\.)*)"'
    dot = hostile.to_dot()
    frame = 'digraph "" {\n    node [shape=box];\n' + '    "";\n' * len(HOSTILE)
    assert re.sub(quoted, '""', dot) == frame + '    "" -> "" [label=""];\n' * (len(HOSTILE) - 1) + "}\n"
    names = re.findall(quoted, dot)[1 : len(HOSTILE) + 1]
    escapes = {"n": "\n", "x1b": "\x1b", "\\": "\\", '"': '"'}
    assert [html.unescape(re.sub(r"\\(x1b|.)", lambda code: escapes[code[1]], name)) for name in names] == HOSTILE
