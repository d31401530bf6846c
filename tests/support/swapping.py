"""What the scenarios of swaps share."""

import safetensors.torch
import torch
import yaml

from monitor.demo import data, nets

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


def add_specialist(site, kind):
    """A model named after a shift: `day`, with the statistics of such inputs."""
    manifest = yaml.safe_load(site.manifest.read_text())
    network, day, scale = (
        nets.build(),
        manifest["models"]["day"],
        manifest["defaults"]["preprocess"],
    )
    network.load_state_dict(safetensors.torch.load_file(site.manifest.parent / day["weights"]))
    pixels = torch.from_numpy(data.reference().shifted(kind).inputs / 255).float()
    torch.optim.swa_utils.update_bn([(pixels - scale["mean"][0]) / scale["std"][0]], network)
    safetensors.torch.save_file(
        network.state_dict(), site.manifest.with_name(f"{kind}.safetensors")
    )
    site.edit_model(kind, **{**day, "weights": f"{kind}.safetensors"})
