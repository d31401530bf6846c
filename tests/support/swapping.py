"""What the scenarios of swaps share."""

AUTO = {"mode": "auto", "cooldown": "0s"}
TO_NIGHT = ("day", "night", "active")
TO_DAY = ("night", "day", "active")


def shift(site, kind, windows=2, **options):
    files = site.feed(kind, windows, **options)
    site.run()
    return files


def firing(site):
    return [alert["rule"] for alert in site.json("alerts") if alert["state"] == "firing"]


def follow_advice(site):
    """Approve what is recommended, so that a scenario goes on alike in both modes."""
    if swap_id := site.status["awaiting_approval"]:
        site.cli("approve", swap_id)
        site.run()


def messages(hook, event):
    bodies = (request.json() for request in hook.requests)
    return [body["data"] for body in bodies if body["type"] == event]
