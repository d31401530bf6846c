"""The probe against a real broker."""

import torch
from kafka import KafkaConsumer, TopicPartition

from monitor.probe import attach
from monitor.records.probe_record import decode_probed
from tests.models.nets import cnn


def test_moments_reach_the_topic_with_as_many_inputs_as_it_takes(kafka):
    topic = kafka.create_topic(config={"max.message.bytes": "120000"})
    model = cnn().eval()
    with attach(model, f"kafka://{kafka.servers}/{topic}", input_share=1) as probe:
        with probe.segment("gate"):
            model(torch.rand(8, 3, 64, 64))
        assert probe.flush(timeout=60)
    assert (probe.sent, probe.dropped) == (8, {})

    consumer = KafkaConsumer(bootstrap_servers=kafka.servers, consumer_timeout_ms=30_000)
    consumer.assign([TopicPartition(topic, 0)])
    consumer.seek_to_beginning()
    message = next(consumer)
    consumer.close()
    batch = decode_probed(message.value)
    assert dict(message.headers)["segment"] == b"gate"
    assert (batch.probed.version, batch.probed.tally.samples) == (probe.version, 8)
    assert len(batch) == 2
