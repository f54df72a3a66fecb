"""Usage: read_avro.py REGISTRY TOPIC HEX...

Reads messages with Confluent's deserializer, and prints each field as Python shows its value.
"""

import json
import sys

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

registry, topic, *messages = sys.argv[1:]
read = AvroDeserializer(SchemaRegistryClient({"url": registry}))
for message in messages:
    record = read(bytes.fromhex(message), SerializationContext(topic, MessageField.VALUE))
    print(json.dumps({name: f"{type(value).__name__} {value}" for name, value in record.items()}))
