import subprocess
import sys

import pytest

from quotagate.common.errors import InputError
from quotagate.files.documents import MAX_NESTING, parse_documents, read_documents
from quotagate.files.sources import read_sources
from tests.support.memory_cap import capped

POD = "{apiVersion: v1, kind: Pod, metadata: {name: %s}}"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("text", ["# é\r\nname: café\r\n", '\t{"name":\t"café", "x": null}\r\n'])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, text):
    (tmp_path / "f").write_bytes(text.encode(encoding))
    assert read_documents(str(tmp_path / "f"), print) == [{"name": "café"}]


def test_quantities_and_labels_stay_as_written():
    warnings = []
    text = "max: {cpu: 0.10, memory: 1e9}\nlabels: {a: True, b: 1.10, c: no, d: }\nname: 007"
    assert parse_documents(text, warnings.append) == [
        {
            "max": {"cpu": "0.10", "memory": "1e9"},
            "labels": {"a": "true", "b": "1.10", "c": "no", "d": ""},
            "name": "007",
        }
    ]
    assert len(warnings) == 3


def test_anchors_and_merges_are_followed():
    (document,) = parse_documents("min: &m {cpu: 1, memory: 2}\nmax: {<<: *m, cpu: 3}")
    assert document["max"] == {"cpu": "3", "memory": "2"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("kind: A\nkind: B", "line 2: the key 'kind' appears twice; is a --- missing"),
        ('{"a": 1, "a": 2}', "'a' appears twice"),
        ("max:\n  cpu: 010", "line 2: cpu: kubectl reads 010 as octal, which is 8"),
        ("a:\n\tb: 1", "spaces, not tabs"),
        ("a: {{ .Values.a }}", "template"),
        ('{"a": [1,\n2}', "line 2, column 2"),
        ("a: &a [*a]", "no finished anchor"),
        ("a: \x00", "not text"),
        ("[" * (MAX_NESTING + 1) + "]" * (MAX_NESTING + 1), "nested deeper"),
        ("a: &a " + "[" * 60 + "]" * 60 + "\nb: " + "[" * 60 + "*a" + "]" * 60, "nested deeper"),
    ],
    ids=lambda value: value[:14],
)
def test_an_unreadable_document_names_its_cause(text, cause):
    with pytest.raises(InputError) as error:
        parse_documents(text)
    assert cause in str(error.value)


def test_lists_and_folders_are_opened(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "a.yaml").write_text(
        f"---\n---\nkind: List\nitems: [{POD % 'a'}]\n---\n{POD % 'b'}"
    )
    (tmp_path / "sub/b.JSON").write_text(
        '{"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": {"name": "c"}}]}'
    )
    (tmp_path / "values.yml").write_text("replicas: 2")
    (tmp_path / ".hidden.yaml").write_text("{")
    warnings = []
    sources = read_sources([str(tmp_path)], warnings.append)
    assert [(each.kind, each.name) for each in sources] == [("Pod", name) for name in "abc"]
    assert len(warnings) == 1
    assert "values.yml: skipped" in warnings[0]


def _aliases(first):
    levels = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(40)]
    return "\n".join([f"a0: &a0 {first}", *levels])


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda file: file.write(_aliases("x")), "aliases expand"),
        (lambda file: file.write(_aliases("x" * 10**6)), "aliases expand"),
        (lambda file: file.write("a: " + "[" * 10**6), "nested deeper"),
        (lambda file: file.write("[" * 10**6), "nested deeper"),
        (lambda file: file.truncate(2**33), "larger than the limit"),
    ],
    ids=["aliases", "aliases of long text", "yaml nesting", "json nesting", "size"],
)
def test_input_past_a_limit_is_refused_under_a_cap_on_memory_and_time(tmp_path, write, cause):
    with (tmp_path / "f.yaml").open("w") as file:
        write(file)
    command = [sys.executable, "-m", "quotagate", "plan", file.name]
    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=capped)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


def test_a_value_is_text_only_where_kubernetes_wants_text():
    text = "value: 1000\ntolerations: [value: true]\nconditions: [status: True]"
    assert parse_documents(text) == [
        {"value": 1000, "tolerations": [{"value": "true"}], "conditions": [{"status": "True"}]}
    ]
