"""Makes trace.csv: a made-up week of four teams.

python make_trace.py > trace.csv
"""

import csv
import random
import sys

HOUR, DAY = 3600, 86400


def serving(rng, day):
    """Two replicas all day, and more for the day's peak."""
    for number in range(2):
        yield f"base-{day}-{number}", day * DAY, DAY, 1, 0, ""
    for number in range(rng.randint(5, 8)):
        start = day * DAY + rng.uniform(8, 12) * HOUR
        yield f"peak-{day}-{number}", start, rng.uniform(5, 9) * HOUR, 1, 0, ""


def training(rng, day):
    """Gangs, mostly from the evening on."""
    for run in range(rng.randint(2, 3)):
        start, length = day * DAY + rng.uniform(17, 23) * HOUR, rng.uniform(3, 8) * HOUR
        gang = f"run-{day}-{run}"
        for worker in range(rng.choice((2, 2, 3))):
            yield f"{gang}-{worker}", start, length, 2, 0, gang


def research(rng, day):
    """Short jobs in office hours, a few of them urgent."""
    for number in range(rng.randint(12, 20) if day < 5 else 2):
        start, urgent = day * DAY + rng.uniform(9, 17) * HOUR, rng.random() < 0.15
        yield f"try-{day}-{number}", start, rng.uniform(0.3, 3) * HOUR, 1, 100 * urgent, ""


def batch(rng, day):
    """One sweep a night."""
    start = day * DAY + rng.uniform(3, 6) * HOUR
    for number in range(rng.randint(10, 16)):
        yield f"sweep-{day}-{number}", start, rng.uniform(0.5, 2) * HOUR, 1, 0, ""


def main():
    rng = random.Random(1)
    rows = [
        (name, team.__name__, int(start), int(length), rank, gang, 8 * gpus, f"{32 * gpus}Gi", gpus)
        for team in (serving, training, research, batch)
        for day in range(7)
        for name, start, length, gpus, rank, gang in team(rng, day)
    ]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    fields = ("name", "quota", "submit", "duration", "priority", "gang")
    writer.writerow((*fields, "cpu", "memory", "nvidia.com/gpu"))
    writer.writerows(sorted(rows, key=lambda row: row[2]))


if __name__ == "__main__":
    main()
