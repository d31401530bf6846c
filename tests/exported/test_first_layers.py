"""`drift.first_layers` scores the start of a network and runs no more of it, on every backend."""

import pytest
from torch.profiler import profile

from monitor.config.root import load_config
from monitor.domain.errors import ConfigError
from monitor.models.backends.onnx import session
from tests.exported.exports import eager, graph, load, measure, program, saved

EARLY = {"drift": {"first_layers": 2}, "compute": {"outputs": False}}


def names(model):
    return [layer.name for layer in measure(model).layout.layers]


@pytest.mark.parametrize("kind", ["eager", "program"])
def test_torch_stops_at_the_last_scored_layer(tmp_path, kind):
    file = saved(program(), tmp_path / "net.pt2")
    model = eager(**EARLY) if kind == "eager" else load(file, **EARLY)
    assert names(model) == ["block1.norm", "block2.norm"]
    with profile() as ran:
        measure(model)
    assert sum(event.name == "aten::conv2d" for event in ran.events()) == 2


@pytest.mark.parametrize("folded", [False, True])
def test_an_onnx_graph_is_cut_there(tmp_path, monkeypatch, folded):
    opened, open_session = [], session.Session.__init__

    def note(self, model, *args, **options):
        opened.extend(node.op_type for node in model.graph.node)
        open_session(self, model, *args, **options)

    monkeypatch.setattr(session.Session, "__init__", note)
    model = load(saved(graph(folded=folded), tmp_path / "net.onnx"), **EARLY)
    assert [name.split(".")[0] for name in names(model)] == ["block1", "block2"]
    assert (opened.count("Conv"), opened.count("Gemm")) == (2, 0)


def test_it_counts_among_the_chosen_layers_and_may_exceed_them():
    assert names(eager(drift={"layers": ["block[24].*"], "first_layers": 1})) == ["block2.norm"]
    assert names(eager(drift={"first_layers": 99})) == names(eager())


def test_it_gives_outputs_only_on_request(site):
    def gives_outputs():
        return load_config(site.config).streams["cameras"].compute.outputs

    assert gives_outputs()
    site.configure(drift={"first_layers": 2})
    assert not gives_outputs()
    site.configure(rules=[{"name": "unsure", "signal": "confidence", "below": 0.5}])
    with pytest.raises(ConfigError, match=r"needs compute\.outputs: true"):
        gives_outputs()
    site.configure(compute={"outputs": True})
    assert gives_outputs()


def test_the_first_layer_alone_raises_the_alert_and_finds_the_model(site):
    site.configure(drift={"first_layers": 1})
    site.feed("clean", 2)
    site.feed("night", 2)
    site.run()
    assert [list(window["layers"]) for window in site.json("history")] == [["block1.norm"]] * 4
    assert site.decisions() == [("day", "night", "active")]
