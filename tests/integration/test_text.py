"""A pretrained text classifier, from strings on a real broker to a calibrated alert."""

import json
import random
from contextlib import closing

import pytest
import yaml
from kafka import KafkaProducer
from transformers import AutoTokenizer

from tests.support.site import Site

pytestmark = pytest.mark.slow

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
ENTRY = {
    "factory": "transformers:AutoModelForSequenceClassification.from_pretrained",
    "args": {"pretrained_model_name_or_path": MODEL},
    "preprocess": {"tokenizer": MODEL},
}
WINDOW = 16
ENGLISH = (
    "the film|the plot|this cast|her acting|the ending|the music|his script|every scene",
    "was|is|felt|seemed",
    "|very|rather|truly|far too",
    "dull|moving|funny|slow|brilliant|awful|clever|empty|charming|weak",
)
GERMAN = (
    "der film|die handlung|ihr spiel|das ende|die musik|jede szene",
    "war|ist|wirkte",
    "|sehr|eher|viel zu",
    "gut|lustig|langsam|klug|leer|schwach",
)


def test_a_change_of_language_alerts_and_a_change_of_batching_does_not(tmp_path, kafka):
    rng, topic = random.Random(0), kafka.create_topic()

    def reviews(language, count=WINDOW):
        return [" ".join(rng.choice(part.split("|")) for part in language) for _ in range(count)]

    def windows_of(*messages):
        with closing(KafkaProducer(bootstrap_servers=kafka.servers)) as producer:
            for message in messages:
                producer.send(topic, json.dumps(message).encode()).get(60)
        site.run()
        return site.json("history")

    def padded(texts, width):
        tokens = AutoTokenizer.from_pretrained(MODEL)(texts, padding="max_length", max_length=width)
        form = {"datatype": "INT64", "shape": [len(texts), width]}
        return {"inputs": [{"name": name, "data": x, **form} for name, x in tokens.items()]}

    (tmp_path / "text.yaml").write_text(yaml.safe_dump({"models": {"reviews": ENTRY}}))
    (tmp_path / "good.json").write_text(json.dumps({"instances": reviews(ENGLISH, 160)}))
    stream = {
        "source": {"type": "kafka", "bootstrap_servers": kafka.servers, "topic": topic},
        "zoo": "text.yaml",
        "model": "reviews",
        "window": {"samples": WINDOW},
        "rules": [{"name": "shift", "false_alarms": "1/30d"}],
    }
    with Site(tmp_path, **stream) as site:
        site.cli("calibrate", tmp_path / "good.json")
        same = reviews(ENGLISH)
        as_bytes = {"name": "text", "datatype": "BYTES", "shape": [WINDOW], "data": same}
        first, *rebatched = windows_of(
            {"inputs": [as_bytes]}, *({"instances": [text]} for text in same), padded(same, 32)
        )
        assert first["p_value"] > 0.01
        assert len(rebatched) == 2
        for window in rebatched:
            assert abs(window["p_value"] - first["p_value"]) < 0.01
            assert abs(window["drift"] - first["drift"]) < 1e-4
        assert site.json("alerts") == []

        windows_of(*({"instances": reviews(GERMAN)} for _ in range(3)))
        assert [(a["rule"], a["state"]) for a in site.json("alerts")] == [("shift", "firing")]
        assert site.status["rejected_records"] == 0
