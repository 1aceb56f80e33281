"""A table with every column type and awkward names, three days of its rows, and one form to compare values in.

A type is BigQuery's name for it, a list for an ARRAY, a dict for a STRUCT, or a tuple for a RANGE.
"""

import base64
import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

# The limits of each type, the time before 1970, the days that the Gregorian calendar skipped, and the hours that
# TIME_ZONE skips or repeats.
CIVIL = [
    "0001-01-01 00:00:00",
    "9999-12-31 23:59:59.999999",
    "1969-12-31 23:59:59.000001",
    "1582-10-10 12:00:00.5",
    "2026-03-08 02:30:00.01",
    "2026-11-01 03:45:00.123456",
    "2026-11-01 04:45:00.123456",
]
TIME_ZONE = "America/St_Johns"
SAMPLES = {
    "BOOL": ["TRUE", "FALSE"],
    "INT64": ["9223372036854775807", "-9223372036854775807", "0"],
    "FLOAT64": [f"CAST('{text}' AS FLOAT64)" for text in ("0.1", "nan", "-inf", "inf", "1e300", "5e-324")],
    "STRING": ["''", r"""'é🌊\n\\ \'"{a,b}'""", "'NULL'", "' x '"],
    "BYTES": ["FROM_BASE64('AP/+')", "FROM_BASE64('')"],
    "NUMERIC": ["NUMERIC '-12345678901234567890123456789.123456789'", "NUMERIC '0.000000001'", "NUMERIC '100'"],
    "BIGNUMERIC": ["BIGNUMERIC '1234567890123456789.012345678901234567'", "BIGNUMERIC '-1'"],
    "DATE": [f"DATE '{text[:10]}'" for text in CIVIL],
    "TIME": [f"TIME '{text[11:]}'" for text in CIVIL],
    "DATETIME": [f"DATETIME '{text}'" for text in CIVIL],
    "TIMESTAMP": [f"TIMESTAMP '{text}+00'" for text in CIVIL],
    "JSON": ["""JSON '{"a":[1,null],"b":"x"}'""", """JSON '"text"'""", "JSON '9007199254740993'"],
    "GEOGRAPHY": ["ST_GEOGPOINT(1, 2)"],
    "INTERVAL": ["INTERVAL 3 DAY", "INTERVAL 14 MONTH"],
}


KEYS = {"id": "STRING", "number": "INT64", "part": "STRING", "moment": "TIMESTAMP"}
SCALARS = {name.lower(): name for name in SAMPLES}
ARRAYS = {f"{name.lower()}_list": [name] for name in SAMPLES}
RECORDS = {
    "days": ("DATE",),
    "hours": ("TIMESTAMP",),
    "shifts": ("DATETIME",),
    "owner": {"e-mail": "STRING", "seen": {"at": "TIMESTAMP", "clock": "TIME", "price": "NUMERIC"}, "tags": ["STRING"]},
    "address": {"zip code": "INT64"},
    "lines": [{"item-no": "INT64", "from": {"day": "DATE"}}],
    "visits": [{"at": "TIMESTAMP"}],
}
NAMES = {
    "select": "INT64",
    "lastUpdated": "TIMESTAMP",
    "MixedCase": "STRING",
    "e-mail": "STRING",
    "it's 100%: <#>": "DATETIME",
    "größe 大": "INT64",
    "1st": "BOOL",
    "viewtide_key": "STRING",
    "long_" * 45 + "name": "TIMESTAMP",
    "ü" * 40: "NUMERIC",
}
COLUMNS = KEYS | SCALARS | ARRAYS | RECORDS | NAMES

# For each day, the rows by number, and which sample each holds. None makes all its values NULL. Row 0 never changes.
DAYS = [
    {0: 0, 1: 1, 2: 2, 3: 3, 4: 4, 5: 5, 6: 6, 7: None},
    {0: 0, 1: None, 3: 4, 5: 6, 6: 5, 7: 1, 8: 2},
    {0: 0, 1: 3, 2: 6, 5: 6, 8: None},
]


def sql_type(ty):
    match ty:
        case list([item]):
            return f"ARRAY<{sql_type(item)}>"
        case tuple([bound]):
            return f"RANGE<{bound}>"
        case dict():
            return f"STRUCT<{', '.join(f'`{name}` {sql_type(field)}' for name, field in ty.items())}>"
    return ty


def literal(ty, sample):
    match ty:
        case _ if sample is None:
            return "NULL"
        case list([item]):
            return f"[{', '.join(literal(item, sample + place) for place in range((sample + 2) % 4))}]"
        case tuple([bound]):
            start, end = SAMPLES[bound][2], SAMPLES[bound][5]
            unbounded = f"CAST(NULL AS {bound})"
            return f"RANGE({unbounded if sample % 2 else start}, {unbounded if sample % 3 == 1 else end})"
        case dict():
            # A struct of NULLs is not a NULL struct.
            inner = None if sample == 3 else sample
            fields = [f"CAST({literal(field, inner)} AS {sql_type(field)}) AS `{name}`" for name, field in ty.items()]
            return f"STRUCT({', '.join(fields)})"
    return SAMPLES[ty][sample % len(SAMPLES[ty])]


def key_literals(number):
    """`part` and `moment` are a key together. Each is NULL in some rows, and some moments are a microsecond apart."""
    part = "NULL" if number % 2 == 0 else "'p'"
    moment = "NULL" if number in (2, 3) else f"TIMESTAMP '2026-12-14 08:00:00.00000{number}+00'"
    return [f"'é {number}'", str(number), part, moment]


def day_sql(rows):
    declarations = ", ".join(f"`{name}` {sql_type(ty)}" for name, ty in COLUMNS.items())
    names = ", ".join(f"`{name}`" for name in COLUMNS)
    statements = [f"CREATE TABLE IF NOT EXISTS t ({declarations})", "DELETE FROM t WHERE TRUE"]
    for number, sample in rows.items():
        values = [literal(ty, sample) for name, ty in COLUMNS.items() if name not in KEYS]
        statements.append(f"INSERT INTO t ({names}) VALUES ({', '.join(key_literals(number) + values)})")
    return ";\n".join(statements)


def from_bigquery(ty, value, millis):
    """The comparable form of what the REST API gives, rounded down to milliseconds if `millis`."""
    match ty:
        case list([item]):
            return [from_bigquery(item, each, millis) for each in value or []]
        case _ if value is None:
            return None
        case tuple([bound]):
            start, end = (None if text == "UNBOUNDED" else text for text in value[1:-1].split(", "))
            return {"start": from_bigquery(bound, start, millis), "end": from_bigquery(bound, end, millis)}
        case dict():
            return {name: from_bigquery(field, value[name], millis) for name, field in ty.items()}
        case "BOOL":
            return value == "true"
        case "INT64":
            return int(value)
        case "TIMESTAMP":
            parsed = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=int(value))
        case _:
            parsed = from_consumer(ty, value)
    if millis and ty in ("TIME", "DATETIME", "TIMESTAMP"):
        return parsed.replace(microsecond=parsed.microsecond // 1000 * 1000)
    return parsed


def from_consumer(ty, value):
    """The comparable form of a value in JSON, where bytes are base64, and dates and times are ISO 8601."""
    match ty:
        case _ if value is None:
            return None
        case list([item]):
            return [from_consumer(item, each) for each in value]
        case tuple([bound]):
            return {name: from_consumer(bound, each) for name, each in value.items()}
        case dict():
            return {name: from_consumer(ty[name], each) for name, each in value.items()}
        case "FLOAT64":
            # As text, so that NaN equals itself.
            return repr(float(value))
        case "BYTES":
            return base64.b64decode(value)
        case "NUMERIC" | "BIGNUMERIC":
            return Decimal(value)
        case "DATE":
            return date.fromisoformat(value)
        case "TIME":
            return time.fromisoformat(value)
        case "DATETIME":
            return datetime.fromisoformat(value)
        case "TIMESTAMP":
            parsed = datetime.fromisoformat(value)
            return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)
        case "JSON":
            return json.loads(value)
    return value
