import base64
import json
import os
import subprocess
from decimal import Decimal
from unittest.mock import patch

import secured
import source
from sandbox import PATIENCE_SECONDS, ROOT
from scenario import COMPOSITE, Scenario, View

NOT_FROM_AVRO = ["float64_list", "bytes_list", "numeric_list", "date_list", *source.RECORDS]
JSON = {"value_format": "json"}
TYPES = {
    "bool": "boolean",
    "int64": "bigint",
    "float64": "double precision",
    "string": "text",
    "bytes": "bytea",
    "numeric": "numeric(38,9)",
    "bignumeric": "numeric",
    "date": "date",
    "time": "time without time zone",
    "datetime": "timestamp without time zone",
    "timestamp": "timestamp with time zone",
    "json": "jsonb",
    "datetime_list": "timestamp without time zone[]",
}


def query(sql):
    """The one JSON value that `sql` gives."""
    command = [
        f"{os.environ['VIEWTIDE_POSTGRES']}/psql",
        "--no-psqlrc",
        "--tuples-only",
        "--no-align",
        "--command",
        sql,
    ]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    if done.returncode != 0:
        raise AssertionError(done.stderr)
    return json.loads(done.stdout, parse_float=Decimal)


def select(name, ty):
    """SQL for a column as JSON. The name is spelled in full, also if PostgreSQL has cut it."""
    column = f'"{name}"'
    if isinstance(ty, tuple):
        bounds = f"json_build_object('start', lower({column}), 'end', upper({column}))"
        return f"CASE WHEN {column} IS NOT NULL THEN {bounds} END"
    if ty in ("JSON", ["JSON"]):
        return f"to_json({column}::{'text' if ty == 'JSON' else 'text[]'})"
    return f"to_json({column})"


def with_base64(ty, value):
    if value is not None and ty == "BYTES":
        return base64.b64encode(bytes.fromhex(value.removeprefix("\\x")))
    if value is not None and ty == ["BYTES"]:
        return [with_base64("BYTES", item) for item in value]
    return value


def read_table(view):
    values = ", ".join(select(name, ty) for name, ty in view.columns.items())
    rows = []
    for row in query(f"""SELECT coalesce(json_agg(json_build_array({values})), '[]') FROM "{view.name}" """):
        cells = zip(view.columns.items(), row, strict=True)
        rows.append({name: with_base64(ty, value) for (name, ty), value in cells})
    return rows


class Connect(Scenario):
    def start_connect(self, placeholders):
        [port] = secured.free_ports(1)
        database = {"PGHOST": "127.0.0.1", "PGPORT": str(port), "PGUSER": "postgres", "PGDATABASE": "postgres"}
        client = {"PGPASSWORD": secured.PASSWORD, "PGTZ": "UTC", "PGCLIENTENCODING": "UTF8"}
        self.enterContext(patch.dict(os.environ, database | client | placeholders | {"TZ": source.TIME_ZONE}))
        connect = self.start(ROOT / "examples/connect/run", self.files)
        # The script stops its two servers only if it is asked to end.
        self.addCleanup(connect.process.wait, PATIENCE_SECONDS)
        self.addCleanup(connect.process.terminate)
        connect.wait_until(len, 1)
        return connect

    def test_each_table_equals_the_source_on_every_day_and_has_its_types(self):
        millis = {"timestamps": "millis", "key_format": "string"}
        self.configure(
            [
                View("plain", ["id"], without=NOT_FROM_AVRO),
                View("Order-composite", COMPOSITE, without=NOT_FROM_AVRO),
                View("millis", COMPOSITE, millis, [*NOT_FROM_AVRO, "time_list", "timestamp_list"]),
                View("string", ["number"], {"timestamps": "string"}, NOT_FROM_AVRO),
                View("json", ["id"], JSON),
                View("json_millis", COMPOSITE, JSON | {"timestamps": "millis"}),
            ]
        )
        self.first_day("connect")
        connect = self.start_connect({})
        self.wait_until_equal(connect, read_table)
        self.follow_later_days(connect, read_table)

        for view in self.views:
            types = query(f"""
                SELECT json_object_agg(attname, format_type(atttypid, atttypmod))
                FROM pg_attribute WHERE attrelid = 'public."{view.name}"'::regclass""")
            self.assertEqual({column: types[column] for column in TYPES}, TYPES, view.name)

    def test_a_secured_broker_and_registry_are_read_with_credentials_from_the_environment(self):
        services, placeholders = secured.start_services(self)
        self.configure([View("secured", ["id"], without=NOT_FROM_AVRO)], services)
        self.first_day("connect")
        self.assert_no_file_has(secured.PASSWORD)
        self.wait_until_equal(self.start_connect(placeholders), read_table)

    def test_what_the_sink_cannot_take_from_avro_is_refused(self):
        self.configure([View("refused", ["id"])])
        self.assert_refused("connect", NOT_FROM_AVRO, 'value_format = "json"')
