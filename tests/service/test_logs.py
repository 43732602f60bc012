import json
import logging

from quotagate.service.logs import JsonFormatter


def test_a_record_is_one_line_of_json_with_its_extra_fields():
    record = logging.makeLogRecord(
        {"msg": "pod %s", "args": ("a\n\x1b[31m",), "levelname": "INFO", "quota": ValueError("q")}
    )
    line = JsonFormatter().format(record)
    assert line.isprintable()
    assert json.loads(line).items() >= {"message": "pod a\n\x1b[31m", "quota": "q"}.items()
