import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quotagate.manifests.errors import InputError
from quotagate.sim.trace import parse_trace, read_trace

HEADER = "name,quota,submit,duration,cpu\n"
CLEAN = HEADER + "p,a,0,2678400,1.5\n"


def rows(text):
    return [row._replace(line=0) for row in parse_trace(text, (), lambda _: None).rows]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "sep=;\nName;Quota;Submit;Duration;CPU\np;a;0;2.678.400;1,5\n",
        "Jobs in May,,,,\n,,,,\n" + CLEAN + ",,,,\n\n",
        HEADER + 'p,a,0.00,"2,678,400.00",1500m\n',
        HEADER + "p,a,0,2.6784E+06,1.50\n",
        HEADER + "p,a,0:00:00,744h,1500 m\n",
        ",cpu,duration,submit,quota,name,,\n0,1.5,2678400,0,a,p,,\n",
        CLEAN + HEADER + "# The end\n",
    ],
)
def test_a_trace_as_people_save_it_reads_like_a_clean_one(text):
    assert rows(text) == rows(CLEAN)
    assert rows(text)[0][1:6] == ("p", "a", 0, 2678400, {"cpu": 1500})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_is_not_part_of_the_header(tmp_path, encoding):
    (path := tmp_path / "t.csv").write_text(CLEAN, encoding=encoding)
    assert read_trace(str(path), (), pytest.fail).rows[0].name == "p"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + 'p,a,0,"1,200",1', "line 2: duration: '1,200' could mean 1200 or about 1"),
        (HEADER.replace(",", ";") + "p;a;0;1.200;1", "could mean 1200"),
        (HEADER + "p,a,0,1,200,1", "line 2: it has 6 cells, but the header has 5"),
        (HEADER + "p,a,0,1", "line 2: it has 4 cells"),
        (CLEAN + "Total,,0,5,1", "line 3: quota is empty, in the row that starts 'Total'"),
        (HEADER + "p,a,01/02/2024,1,1", "line 2: submit: '01/02/2024' is not a number of seconds"),
        (HEADER + "p,a,0,0,1", "duration must be above 0"),
        (HEADER + "p,a,-1,1,1", "submit: '-1' is not between"),
        (HEADER + "p,a,0,nan,1", "duration: 'nan'"),
        (HEADER + "p,a,0,1,-1", "cpu: '-1' is below zero"),
        (HEADER + "p,a,0,1,4GB", "write 4G"),
        (HEADER + '"p,a,0,1,1\nq,a,0,1,1', "line 2: .*quotation mark"),
        ("name,quota,start,duration,cpu\n", "line 1: the header lacks submit"),
        ("name,quota,submit,duration,cpu,CPU\n", "cpu appears twice"),
        ("name,quota,submit,duration\np,a,0,1", "no column is a resource"),
        (HEADER, "no rows"),
    ],
)
def test_a_refusal_names_the_line_and_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        rows(text)


def test_a_pod_whose_name_starts_like_a_comment_is_not_lost():
    assert [row.name for row in rows(CLEAN + "#12,a,0,1,1")] == ["p", "#12"]


def test_a_column_that_is_no_resource_is_passed_over_with_a_warning():
    warnings = []
    text = "name,quota,submit,duration,gpu,memroy\np,a,0,1,2,4Gi"
    assert parse_trace(text, ["gpu"], warnings.append).rows[0].requests == {"gpu": 2}
    assert "did you mean memory?" in warnings[0]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text('0123456789.,-eE: mGi"\x00', max_size=9), min_size=4, max_size=4))
def test_any_cells_give_a_sane_row_or_a_message(cells):
    try:
        row = rows("name;quota;submit;duration;cpu;priority\np;a;" + ";".join(cells))[0]
    except InputError as error:
        assert str(error).startswith("line 2")
    else:
        assert row.submit >= 0 < row.duration
        assert row.requests.get("cpu", 0) >= 0
