"""What one search keeps for the next must be what a fresh look at the pods would give."""

import random
from collections import Counter

from quotagate.engine.preemption.candidates import Candidates
from tests.engine.strict import HOUR, StrictPlay


def summary(candidates):
    return Counter(
        (tuple(c.choices), c.preference, c.size, tuple(c.budgets), c.shield, c.won)
        for c in candidates
    )


def churn(rng):
    play = StrictPlay(24, reclaim_delay=rng.choice([0, 30]))
    for name in "abcd":
        play.quota(name, rng.randint(0, 6))
    for step in range(150):
        fields = {
            "grace": rng.choice([0, 0, 30, HOUR]),
            "priority": rng.choice([0, 0, 5]),
            "labels": {"app": rng.choice(["web", "batch"])},
        }
        running = play.running()
        match rng.choice(["add"] * 6 + ["end"] * 4 + ["gang", "relabel", "budget", "quota"]):
            case "add":
                play.add(f"p{step}", rng.choice("abcd"), rng.randint(1, 4), **fields)
            case "gang":
                play.gang(f"g{step}", 3, rng.choice("abcd"), minimum=2, **fields)
            case "end" if running:
                play.terminate(rng.choice(running))
            case "relabel" if running:
                play.change(rng.choice(running), labels=fields["labels"])
            case "budget":
                play.budget("web", rng.randint(0, 3), app="web")
            case "quota":
                play.quota(rng.choice("abcd"), rng.randint(0, 6))
        play.wait(rng.choice([0, 10, 60]))


def test_a_quotas_kept_candidates_are_those_of_its_pods_as_they_are_now(monkeypatch):
    compared = []

    def of(candidates, quota, of=Candidates.of):
        kept, pods = of(candidates, quota), candidates._cache.ledger.of_quota(quota.name)
        assert summary(kept) == summary(candidates.among(pods))
        compared.extend(kept)
        return kept

    monkeypatch.setattr(Candidates, "of", of)
    for seed in range(6):
        churn(random.Random(seed))
    assert len(compared) > 100
