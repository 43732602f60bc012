import pytest

from quotagate.common.errors import InputError
from quotagate.engine.model.policy import Policy
from quotagate.settings import decisions
from quotagate.settings.build import build_policy
from quotagate.settings.kinds import text
from quotagate.settings.model import Setting, resolve
from tests.support.manifests.written import settings


@pytest.fixture
def config(tmp_path):
    def read(content, flags=None, environment=None):
        (tmp_path / "c.yaml").write_text(content)
        others = [Setting("listen", text(), "", "")]
        path = str(tmp_path / "c.yaml")
        return resolve(decisions.SETTINGS, flags or {}, environment or {}, path, lambda: others)

    return read


def test_with_nothing_set_the_policy_is_the_default():
    assert build_policy(settings()) == Policy()


def test_every_field_of_the_policy_but_one_has_a_setting():
    names = {setting.name.replace("-", "_") for setting in decisions.SETTINGS}
    assert set(Policy._fields) - names == {"reservation_timeout"}


def test_a_flag_wins_over_a_variable_and_that_over_the_file(config):
    values = config(
        "reclaim-delay: 1s\nmin-run-time: 1s\nhold-after: 1s",
        {"reclaim-delay": "3s"},
        {"QUOTAGATE_RECLAIM_DELAY": "2s", "QUOTAGATE_MIN_RUN_TIME": "2s"},
    )
    policy = build_policy(values)
    assert (policy.reclaim_delay, policy.min_run_time, policy.hold_after) == (3, 2, 1)


def test_the_file_takes_yaml_values_and_other_commands_keys(config):
    policy = build_policy(config("reclaim: off\nscale-min: no\ncapacity: {cpu: 1.5}\nlisten: x"))
    assert (policy.reclaim, policy.scale_min, policy.capacity) == ("off", False, {"cpu": 1500})


def test_reclaim_off_stops_displacement_unless_that_is_asked_for():
    assert not build_policy(settings(reclaim="off")).displace
    assert build_policy(settings(reclaim="off", displace=True)).displace


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("reclaimDelay: 1s", "did you mean reclaim-delay?"),
        ("reclaim-delay: 30", "c.yaml: reclaim-delay: '30' is not a duration: it needs a unit"),
        ("reclaim: all", "not one of share, min, off"),
        ("capacity: cpu=1,memory=4GB", "capacity: memory: '4GB'"),
        ("capacity: cpu=-1", "below zero"),
        ("capacity: cpu=1,cpu=2", "given twice"),
        ("surcharges: [{add: {cpu: 1}, runtimeClass: x}]", "did you mean runtime-class?"),
        ("surcharges: [{add: {cpu: 1}, selector: {app: x}}]", "entry 1: selector"),
        ("[a]", "one map of settings"),
    ],
)
def test_a_bad_setting_is_refused_with_its_place_and_cause(config, content, message):
    with pytest.raises(InputError) as error:
        config(content)
    assert message in str(error.value)
