"""Airflow's Hive provider: its hooks, its operator and its sensors."""

import importlib
import json
import os
from typing import Any
from unittest import mock

import pandas
from harness import BINARY, HOST, WithServer


def provider(module: str) -> Any:
    """Airflow reads its environment as it is imported."""
    return importlib.import_module(f"airflow.providers.apache.hive.{module}")


class Airflow(WithServer):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        folder, skep = cls.skep.folder, cls.skep
        (folder / "hive").symlink_to(BINARY)
        login = {"login": "admin", "password": skep.token, "extra": {"auth_mechanism": "LDAP"}}
        connections = {
            "HIVE_CLI": {"conn_type": "hive_cli", "schema": "default", "extra": {"use_beeline": False}},
            "HIVESERVER2": {"conn_type": "hiveserver2", "host": HOST, "port": skep.port, **login},
            "METASTORE": {"conn_type": "hive_metastore", "host": HOST, "port": skep.metastore_port},
        }
        environment = {f"AIRFLOW_CONN_{name}_DEFAULT": json.dumps(value) for name, value in connections.items()}
        environment |= {"AIRFLOW_HOME": str(folder / "airflow"), "AIRFLOW__LOGGING__LOGGING_LEVEL": "ERROR"}
        environment |= {"PATH": f"{folder}:{os.environ['PATH']}", **skep.environment}
        cls.stack.enter_context(mock.patch.dict(os.environ, environment))

    def test_the_command_line(self) -> None:
        hooks = provider("hooks.hive")
        hooks.HiveCliHook().load_df(pandas.DataFrame({"n": [1, 2], "name": ["a", "b"]}), "loaded", recreate=True)
        hql = "create table copied as select n * ${hiveconf:factor} as n from loaded"
        options = {"hiveconfs": {"factor": "10"}, "mapred_queue": "default", "mapred_queue_priority": "HIGH"}
        operator = provider("operators.hive").HiveOperator(task_id="copy", hql=hql, mapred_job_name="job", **options)
        operator.execute({})
        self.assertEqual(self.skep.sql("select * from copied"), [["10"], ["20"]])
        with self.assertRaisesRegex(Exception, "FAILED: .*table not found"):
            hooks.HiveCliHook().run_cli("select * from nothing")

    def test_hiveserver2(self) -> None:
        hook, path = provider("hooks.hive").HiveServer2Hook(), self.skep.folder / "out.csv"
        self.assertEqual(hook.get_results("select '${hiveconf:a}', 1", hive_conf={"a": "b"})["data"], [("b", 1)])
        hook.to_csv("select posexplode(split(space(2499), ' ')) as (n, s)", str(path))
        self.assertEqual(path.read_text().splitlines(), ["n,s", *(f"{n}," for n in range(2500))])

    def test_the_metastore_and_its_sensors(self) -> None:
        self.skep.sql(
            "create table days (n int) partitioned by (ds string); alter table days add partition (ds='2024-01-01')"
        )
        by_filter = provider("sensors.hive_partition").HivePartitionSensor(
            task_id="a", table="days", partition="ds='2024-01-02'"
        )
        by_name = provider("sensors.named_hive_partition").NamedHivePartitionSensor(
            task_id="b", partition_names=["default.days/ds=2024-01-02"]
        )
        self.assertEqual([by_filter.poke({}), by_name.poke({})], [False, False])
        self.skep.sql("insert into days partition (ds='2024-01-02') values (1)")
        self.assertEqual([by_filter.poke({}), by_name.poke({})], [True, True])

        hook = provider("hooks.hive").HiveMetastoreHook()
        self.assertEqual(hook.get_databases(), ["default"])
        self.assertEqual([table.tableName for table in hook.get_tables("default", "da*")], ["days"])
        self.assertEqual([hook.table_exists("days"), hook.table_exists("nothing")], [True, False])
        self.assertEqual(hook.max_partition("default", "days"), "2024-01-02")
        hook.drop_partitions("days", ["2024-01-01"], delete_data=True)
        self.assertEqual(hook.get_partitions("default", "days"), [{"ds": "2024-01-02"}])
