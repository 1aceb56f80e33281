"""Flink's upsert-kafka sink with exactly-once delivery, fed the same rows from a local Avro file."""

import json
import os
import subprocess
from pathlib import Path

from measure import measure
from report import Cost
from services import BROKERS, PARTITIONS, RIG, SCRATCH, Broker, Source

PROGRAM = Path(__file__).with_name("flink") / "Load.java"
SQL_TYPES = {"string": "STRING", "long": "BIGINT", "int": "INT", "double": "DOUBLE", "boolean": "BOOLEAN"}
SINK_OPTIONS = {
    "connector": "upsert-kafka",
    "key.format": "raw",
    "value.format": "avro-confluent",
    "value.avro-confluent.url": os.environ["VIEWTIDE_REGISTRY"],
    "value.fields-include": "EXCEPT_KEY",
    "sink.delivery-guarantee": "exactly-once",
    "properties.bootstrap.servers": BROKERS,
    # These are the same for the floor and for viewtide.
    "properties.batch.size": "1000000",
    "properties.compression.type": "lz4",
    "properties.enable.metrics.push": "false",
    "properties.linger.ms": "50",
    "properties.transaction.timeout.ms": "600000",
}


def first_load(broker: Broker, source: Source) -> Cost:
    """The cost of the whole JVM. Compiling the program and writing its input do not count."""
    classes = SCRATCH / "flink"
    classes.mkdir(exist_ok=True)
    class_path = f"{os.environ['BENCH_FLINK_JARS']}/*:{classes}"
    subprocess.run(
        ["javac", "-proc:none", "-Xlint:all", "-Werror", "-cp", class_path, "-d", classes, PROGRAM], check=True
    )
    rows = SCRATCH / "rows.avro"
    written = subprocess.run([RIG, "avro", str(source.rows), rows], stdout=subprocess.PIPE, check=True)
    columns = ", ".join(f"`{name}` {SQL_TYPES[avro_type]}" for name, avro_type in json.loads(written.stdout))

    with broker.prefix() as prefix:
        topic = f"{prefix}flink"
        broker.create(topic)
        file_options = {"connector": "filesystem", "path": rows.as_uri(), "format": "avro"}
        sink_options = {**SINK_OPTIONS, "topic": topic, "sink.transactional-id-prefix": topic}
        # A primary key cannot be NULL, which would change the Avro value. So it is a column of its own.
        key = "record_key STRING PRIMARY KEY NOT ENFORCED"
        statements = [
            f"CREATE TABLE findings ({columns}) WITH ({option_list(file_options)})",
            f"CREATE TABLE sink ({key}, {columns}) WITH ({option_list(sink_options)})",
            "INSERT INTO sink SELECT id, * FROM findings",
        ]
        sql = SCRATCH / "load.sql"
        sql.write_text(";\n".join(statements))
        cost, _ = measure(["java", f"-Djava.io.tmpdir={classes}", "-cp", class_path, "Load", str(sql)], source)
        broker.require(topic, [0] * PARTITIONS, source.everything)
    rows.unlink()
    return cost


def option_list(options: dict[str, str]) -> str:
    return ", ".join(f"'{name}' = '{value}'" for name, value in options.items())
