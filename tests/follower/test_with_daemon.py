import json

from monitor.follower import Follower, from_zoo
from tests.support.outgoing import activation
from tests.support.site import Site


def test_a_swap_reaches_a_command_and_a_follower(tmp_path):
    swap = {
        "mode": "auto",
        "publish": {"type": "file", "path": "swap.json"},
        "target": {"type": "command", "command": ["tee", "{model}.json"]},
    }
    with Site(tmp_path, swap=swap) as site:
        site.feed("night", 3)
        site.run()
        load = from_zoo(site.manifest)
        initial = load(activation("day"))
        with Follower("cameras", tmp_path / "swap.json", load, initial=initial) as follower:
            assert follower.error is None
            assert follower.current.activation.model == site.status["active_model"] == "night"
    assert json.loads((tmp_path / "night.json").read_text())["version"] == follower.current.version
