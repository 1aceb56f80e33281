import json
from string import Template

import secured
import source
from sandbox import ROOT
from scenario import COMPOSITE, Scenario, View

TIMES_IN_ARRAYS = ["time_list", "datetime_list", "timestamp_list", "visits"]
JSON = {"value_format": "json"}
TYPES = {
    "bool": "BOOLEAN",
    "int64": "BIGINT",
    "float64": "DOUBLE",
    "string": "STRING",
    "bytes": "BYTES",
    "numeric": "DECIMAL(38, 9)",
    "bignumeric": "STRING",
    "date": "DATE",
    "time": "STRING",
    "datetime": "TIMESTAMP({digits})",
    "timestamp": "TIMESTAMP_LTZ({digits})",
    "hours": "ROW<`start` TIMESTAMP_LTZ({digits}), `end` TIMESTAMP_LTZ({digits})>",
    "lines": "ARRAY<ROW<`item-no` BIGINT, `from` ROW<`day` DATE>>>",
}


class Flink(Scenario):
    def start_flink(self, *more_queries):
        options = [f"-Djava.io.tmpdir={self.folder}", f"-Duser.timezone={source.TIME_ZONE}"]
        files = [self.files / f"{self.topic(view)}.flink.sql" for view in self.views]
        queries = [f"SELECT * FROM `{view.name}`" for view in self.views]
        jar = ROOT / "examples/flink/target/follow.jar"
        self.flink = self.start(*secured.JAVA, *options, "-jar", jar, *files, *queries, *more_queries)

    def output(self, index):
        self.flink.collect()
        lines = [json.loads(line) for line in self.flink.lines]
        return [(kind, value) for query, kind, value in lines if query == index]

    def read_table(self, view):
        return self.read_result(self.views.index(view))

    def read_result(self, index):
        rows = []
        for kind, row in self.output(index):
            if kind in ("+I", "+U"):
                rows.append(row)
            elif kind in ("-U", "-D"):
                rows.remove(row)
        return rows

    def test_each_table_equals_the_source_on_every_day_and_has_its_types(self):
        self.configure(
            [
                View("plain", ["id"], without=TIMES_IN_ARRAYS),
                View("Order-composite", COMPOSITE, without=TIMES_IN_ARRAYS),
                View("millis", COMPOSITE, {"timestamps": "millis", "key_format": "string"}, ["time_list"]),
                View("string", ["number"], {"timestamps": "string"}),
                View("json", ["id"], JSON),
                View("json_millis", COMPOSITE, JSON | {"timestamps": "millis"}),
            ]
        )
        self.first_day("flink")
        # The planner moves a filter and a choice of columns towards the topic, where a tombstone has no columns.
        recent = "SELECT COUNT(*) AS n FROM {} WHERE `datetime` > {} '2000-01-01 00:00:00'"
        self.start_flink(recent.format("`Order-composite`", "TIMESTAMP"))
        self.wait_until_equal(self.flink, self.read_table)
        self.follow_later_days(self.flink, self.read_table)
        [count] = self.sql(recent.format("t", "DATETIME"))
        self.flink.wait_until(lambda _: self.read_result(len(self.views)), [{"n": int(count["n"])}])

        for index, view in enumerate(self.views):
            _, types = self.output(index)[0]
            self.assertEqual(list(types), list(view.columns))
            digits = 3 if view.settings.get("timestamps") == "millis" else 6
            for column, expected in TYPES.items():
                self.assertEqual(types[column], expected.format(digits=digits), f"{column} of {view.name}")

    def test_a_secured_broker_and_registry_are_read_once_the_placeholders_are_filled(self):
        services, placeholders = secured.start_services(self)
        self.configure([View("secured", ["id"], without=TIMES_IN_ARRAYS)], services)
        self.first_day("flink")
        self.assert_no_file_has(secured.PASSWORD)
        for file in self.files.iterdir():
            file.write_text(Template(file.read_text()).safe_substitute(placeholders))
        self.start_flink()
        self.wait_until_equal(self.flink, self.read_table)

    def test_times_that_would_stay_numbers_are_refused(self):
        self.configure([View("refused", ["id"])])
        self.assert_refused("flink", TIMES_IN_ARRAYS, 'timestamps = "string"')

    def test_a_unit_that_the_topic_does_not_have_is_refused(self):
        self.configure([View("changed", ["id"], without=TIMES_IN_ARRAYS)])
        self.first_day("flink")
        self.configure([View("changed", ["id"], {"timestamps": "millis"}, TIMES_IN_ARRAYS)])
        done = self.write_files("flink")
        self.assertEqual(done.returncode, 1)
        self.assertIn("`timestamps` has changed", done.stderr)
