import json
import os
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from monitor.config.manifest import ModelEntry
from monitor.domain.errors import Refused, Unavailable
from tests.support.outgoing import activation, fleet, route, target
from tests.support.processes import wait_until


@pytest.fixture
def script(tmp_path):
    def script(text, *arguments, **settings):
        command = ["sh", "-c", text, "script", *arguments]
        return target(type="command", command=command, directory=tmp_path, **settings)

    return script


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_name_stays_one_argument(script, tmp_path):
    name = "a b; $(touch other) {version}"
    entries = {name: ModelEntry(serving={"uri": "s3://zoo/a"})}
    text = 'printf "%s\\n" "$@" > arguments; cat > swap.json'
    deploy = script(text, "{model}", '{"uri": "{serving.uri}"}', entries=entries)
    deploy.apply(activation(name))
    assert (tmp_path / "arguments").read_text().splitlines() == [name, '{"uri": "s3://zoo/a"}']
    assert json.loads((tmp_path / "swap.json").read_text())["model"] == name
    assert not (tmp_path / "other").exists()


def test_confirm_is_the_second_programs_status(script):
    deploy = script('echo "$1" > served', "{model}", confirm=["grep", "-qx", "{model}", "served"])
    assert not deploy.confirm(activation("night"))
    deploy.apply(activation("night"))
    assert deploy.confirm(activation("night"))
    assert not deploy.confirm(activation("day"))


def test_confirm_notices_that_a_confirmed_swap_was_undone(script, tmp_path):
    deploy = script("touch served", confirm=["test", "-e", "served"])
    deploy.apply(activation())
    assert deploy.confirm(activation())
    (tmp_path / "served").unlink()
    assert not deploy.confirm(activation())


@pytest.mark.parametrize(("status", "failure"), [(1, Refused), (75, Unavailable)])
def test_a_failure_quotes_the_last_line_without_secrets(script, monkeypatch, status, failure):
    monkeypatch.setenv("INHERITED", "a-long-inherited-s3cret")
    text = f'echo noise >&2; echo "bad key $KEY $INHERITED" >&2; exit {status}'
    with pytest.raises(failure, match=rf"^sh exited with status {status}: bad key \*\*\* \*\*\*$"):
        script(text, env={"KEY": "s3cret"}).apply(activation())


@pytest.mark.parametrize("secret", ["/base64+s3cret/key=", "-----BEGIN-----\nan-s3cret-last-line"])
def test_an_inherited_secret_of_any_shape_is_masked_but_a_path_is_not(
    script, monkeypatch, tmp_path, secret
):
    monkeypatch.setattr("os.environ", {"PATH": os.defpath, "KEY": secret, "AT": str(tmp_path)})
    with pytest.raises(Refused) as refusal:
        script('echo "$KEY in $AT" >&2; exit 1').apply(activation())
    assert str(refusal.value) == f"sh exited with status 1: *** in {tmp_path}"


def test_a_missing_program_is_refused(tmp_path):
    with pytest.raises(Refused, match=r"cannot run \./deploy: No such file"):
        target(type="command", command=["./deploy"], directory=tmp_path).apply(activation())


def test_a_missing_manifest_key_is_refused(script):
    with pytest.raises(Refused, match=r"unlisted needs serving\.uri"):
        script("true", "{serving.uri}").apply(activation("unlisted"))


def test_the_time_out_ends_the_programs_children_too(script, tmp_path):
    with pytest.raises(Unavailable, match="did not finish within 1s"):
        script("sleep 600 & echo $! > child; wait", timeout="1s").apply(activation())
    child = int((tmp_path / "child").read_text())
    assert wait_until(lambda: has_ended(child), "the child to end")


def test_closing_interrupts_an_apply(script, tmp_path):
    deploy = script("cat > started; sleep 600")
    started = tmp_path / "started"
    with ThreadPoolExecutor() as pool:
        call = pool.submit(deploy.apply, activation())
        wait_until(lambda: started.exists() and started.read_text(), "the program to start")
        deploy.close()
    with pytest.raises(Unavailable, match="ended by signal 9"):
        call.result()


def test_a_program_is_told_a_fleets_segments_and_prints_how_it_routes(script, tmp_path):
    swap = activation("day", exceptions=(route("night", *fleet()),))
    deploy = script("cat > swap.json", confirm=["cat", "served"])
    (tmp_path / "served").write_text("day")
    with pytest.raises(Refused, match=r"cat should print.*segment_models"):
        deploy.apply(swap)
    (own,) = json.loads((tmp_path / "swap.json").read_text())["exceptions"]
    for segments, confirmed in ((own["segments"][1:], False), (own["segments"], True)):
        served = {"segment_models": dict.fromkeys(segments, own["model"])}
        (tmp_path / "served").write_text(json.dumps(served))
        deploy.apply(swap)
        assert deploy.confirm(swap) is confirmed
