"""What `usage --prices` says that it leaves out."""

from quotagate.usage.daily import Sheet, Split
from quotagate.usage.prices import Price, Prices
from quotagate.usage.report import Choice, Tally

GPU, H100, A100 = "nvidia.com/gpu", "flavor.quotagate.io/h100", "flavor.quotagate.io/a100"


def warnings(priced, *days):
    tally = Tally(Choice(prices=Prices(dict.fromkeys(priced, Price(1, 1)))))
    for number, used in enumerate(days, 1):
        usage = {name: Split(3600 * hours, 0) for name, hours in used.items()}
        flavors = {name: GPU for name in (H100, A100) if name in used}
        tally.add(f"2026-03-0{number}", Sheet({("team",): usage}, flavors=flavors))
    return list(tally.price_warnings())


def test_gpus_that_are_all_priced_by_flavor_are_not_said_to_be_left_out():
    assert warnings([H100, A100], {GPU: 5, H100: 2, A100: 3}) == []


def test_only_the_hours_on_no_flavor_are_said_to_be_left_out():
    assert warnings([H100], {GPU: 1}, {GPU: 9, H100: 2, A100: 3}) == [
        f"these have no price, and are left out of the cost: {A100}",
        f"{GPU} is priced by flavor, and 5 of its hours were on no flavor; "
        f"to count those too, give {GPU} a price",
    ]
