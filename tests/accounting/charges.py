"""Charges for the ledger tests."""

from fedsec import accounting as acc


def step(epsilon, **changes):
    """The charge for one pure step in a pure budget."""
    fields = {
        "session": b"s",
        "round": 1,
        "header": bytes(32),
        "description": "count",
        "kinds": ("count",),
        "event": acc.PureStep(epsilon),
        "cost": acc.exact(epsilon),
        "unit": "row",
        "modes": (),
    }
    return acc.Charge(**fields | changes)
