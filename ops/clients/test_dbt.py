"""A dbt-hive project with each kind of model, built twice."""

import json
import shutil
import sys
from pathlib import Path

from harness import HERE, WithServer, run


class Dbt(WithServer):
    settings = ("hive.exec.dynamic.partition.mode=nonstrict",)

    def test_a_project(self) -> None:
        project = shutil.copytree(HERE / "dbt", self.skep.folder / "dbt")
        environment = {"SKEP_PORT": str(self.skep.port), "SKEP_TOKEN": self.skep.token, "DO_NOT_TRACK": "1"}

        def dbt(*words: str) -> None:
            folders = ["--project-dir", project, "--profiles-dir", project]
            try:
                run([Path(sys.executable).with_name("dbt"), *words, *folders], environment)
            finally:
                # dbt-hive loses the words of an error.
                self.assertEqual(self.skep.sql("select * from sys.failures"), [])

        self.skep.sql("""
            create database raw; create table raw.orders (id int, tea int, cups int, dt string);
            insert into raw.orders values (1, 1, 2, 'a'), (2, 2, 3, 'a')""")
        dbt("build")
        self.skep.sql("insert overwrite table raw.orders values (1, 1, 2, 'a'), (2, 2, 5, 'a'), (3, 1, 1, 'b')")
        dbt("build")
        for query, expected in {
            "name, cups from shop.totals": "assam 5, sencha 3",
            "id, cups from shop.appended": "1 2, 2 3, 3 1",
            "dt, cups from shop.daily": "a 7, b 1",
            "id, cups from shop.merged": "1 2, 2 5, 3 1",
            "id, cups, dbt_valid_to is null from shop.order_history": "1 2 true, 2 3 false, 2 5 true, 3 1 true",
        }.items():
            self.assertEqual(", ".join(map(" ".join, self.skep.sql(f"select {query} order by 1, 2"))), expected)
        dbt("docs", "generate")
        described = json.loads((project / "target/catalog.json").read_text())["nodes"]
        self.assertEqual(list(described["model.shop.totals"]["columns"]), ["name", "cups"])
