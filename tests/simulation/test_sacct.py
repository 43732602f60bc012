import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quotagate.common.errors import InputError
from quotagate.engine.model.objects import Flavor
from quotagate.simulation.trace.columns import Vocabulary
from quotagate.simulation.trace.reading import parse_trace

GPU = "nvidia.com/gpu"
GI = 2**30
HEADER = "JobID|Account|Submit|Elapsed|AllocTRES|Timelimit\n"
EXPORT = """\
JobID|JobName|Account|Submit|Elapsed|AllocTRES|Timelimit
7|"tune|lab|2026-03-01T08:00:00|1-02:00:00|billing=8,cpu=8,gres/gpu:a100=2,gres/gpu=2,mem=62.50G,node=1|2-00:00:00
7.batch|batch|lab|2026-03-01T08:00:05|1-02:00:00|cpu=8,gres/gpu=2,mem=62.50G,node=1|
7.0|python|lab|2026-03-01T08:00:09|1-01:00:00|cpu=8,gres/gpu=2,mem=62.50G,node=1|
8_1|train|NLP_Lab|2026-03-01T09:00:00|01:00:20|cpu=64,gres/gpu:h100=16,license/x=1,mem=4000,node=2|01:00:00
9|queued|lab|2026-03-01T09:30:00|00:00:00||Partition_Limit
10|short|lab|2026-03-01T10:00:00|30:00|cpu=1,mem=500M,node=1|UNLIMITED
"""


def read(text, **options):
    warnings = []
    return parse_trace(text, Vocabulary(**options), warnings.append), "\n".join(warnings)


def without_columns(count):
    return "\n".join(line.split("|", count)[-1] for line in EXPORT.splitlines())


@pytest.mark.parametrize(
    "text", [EXPORT, EXPORT.replace("\n", "|\n"), without_columns(2), EXPORT + EXPORT[:57]]
)
def test_an_export_is_read_as_it_is(text):
    trace, warnings = read(text)
    assert trace.resources == ("cpu", "memory", GPU)
    half = ("nlp-lab", 3620, {"cpu": 32_000, "memory": 2000 * 2**20, GPU: 8}, 3620)
    assert [(r.quota, r.duration, r.requests, r.max_run_time) for r in trace.rows] == [
        ("lab", 93600, {"cpu": 8000, "memory": 62.5 * GI, GPU: 2}, 172800),
        half,
        half,
        ("lab", 1800, {"cpu": 1000, "memory": 500 * 2**20}, None),
    ]
    assert [bool(row.gang) for row in trace.rows] == [False, True, True, False]
    for said in ("1 of the jobs, which never ran", "license/x", "NLP_Lab is nlp-lab"):
        assert said in warnings


def test_an_export_that_a_spreadsheet_saved_again_is_read():
    cells = [line.split("|") for line in without_columns(2).splitlines()]
    tabbed = "\n".join(map("\t".join, cells))
    in_quotes = "\n".join("|".join(f'"{cell}"' for cell in line) for line in cells)
    assert read(tabbed) == read(in_quotes) == read(without_columns(2))
    steps = HEADER + "7|Café|0|10|cpu=1|\n7,0|Café|0|10|cpu=1|"
    assert [row.quota for row in read(steps)[0].rows] == ["cafe"]


def test_raw_times_requests_and_another_column_for_teams():
    text = (
        "JobIDRaw|Account|User|Submit|ElapsedRaw|TimelimitRaw|ReqTRES\n"
        "1|lab|ann|1772352000|90|60|cpu=2,gres/gpu:h100=1,gres/gpu=1"
    )
    flavors = {"h100": Flavor("h100", GPU, (("gpu", "H100"),))}
    (row,) = read(text, titles={"quota": "User"}, flavors=flavors)[0].rows
    assert (row.quota, row.duration, row.max_run_time) == ("ann", 90, 3600)
    assert row.placement.node_selector[0].values == ("H100",)


def test_a_requeued_job_is_a_gang_of_its_own_each_time():
    line = "1|lab|2026-03-0{}T08:00:00|10:00|cpu=2,node=2|\n"
    trace, _ = read(HEADER + line.format(1) + line.format(2))
    assert len({row.gang for row in trace.rows}) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("JobID|JobName|Partition|Account|AllocCPUS|State\n", "lacks Submit, Elapsed, AllocTRES"),
        ("JobID   JobName  Account AllocCPUS\n----- ---", "export with -P"),
        (HEADER + "1||0|10|cpu=1|", "line 2: Account is empty"),
        (HEADER + "1|a|0|10|cpu=1,gres/g+|", "line 2: AllocTRES: .* is cut short"),
        (HEADER + "1|a|0|10|mem=much|", "AllocTRES: mem: 'much'"),
        (HEADER + "1|a|0|10|cpu=1,node=999999999|", "more rows than the limit"),
        (HEADER + "1|a_b|0|10|cpu=1|\n2|A-b|0|10|cpu=1|", "would both be the quota a-b"),
        (HEADER + "1|a|0|00:00:00||", "no job that ran"),
    ],
)
def test_a_refusal_names_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.text("0123456789:-.", max_size=10),
    st.dictionaries(
        st.sampled_from(["cpu", "mem", "gres/gpu", "gres/gpu:x", "?"]),
        st.text("0123.GK-", max_size=4),
    ),
    st.integers(0, 5),
)
def test_any_cells_give_pods_that_add_up_or_a_message(elapsed, tres, nodes):
    listed = ",".join(f"{name}={value}" for name, value in (tres | {"node": nodes}).items())
    try:
        trace, _ = read(f"{HEADER}1|a|0|{elapsed}|{listed}|")
    except InputError as error:
        assert str(error).startswith(("line 2", "it has no job"))
    else:
        assert len(trace.rows) == max(nodes, 1)
        assert all(n > 0 for row in trace.rows for n in row.requests.values())
        if tres.get("cpu", "").isdigit():
            assert sum(row.requests.get("cpu", 0) for row in trace.rows) == 1000 * int(tres["cpu"])
