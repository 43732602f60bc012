"""A day of usage, stored and read again."""

from quotagate.usage import records
from quotagate.usage.daily import (
    Sheet,
    start_of,
)
from quotagate.usage.records import Stored

HOUR = 3600
NOON = start_of("2026-03-01") + 12 * HOUR


def manifests(sheet):
    parts = records.pack(sheet)
    return list(records.part_manifests(Stored("day", len(parts), 0), parts, 1, NOON, "home"))


def stored_and_read(sheet):
    read = Sheet()
    for manifest in manifests(sheet):
        records.read_part(manifest, read)
    return read
