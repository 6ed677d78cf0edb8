"""Hive 4's generated client, and PyIceberg."""

import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from pathlib import Path
from typing import Any

import pyarrow
from harness import WithServer, metastore_client, until
from hive_metastore import ttypes as t
from pyiceberg.catalog.hive import HiveCatalog
from pyiceberg.exceptions import CommitFailedException, NoSuchTableError
from thrift.protocol import TJSONProtocol
from thrift.Thrift import TApplicationException
from thrift.transport import TTransport


def text_table(database: str, name: str, keys: dict[str, str] | None = None) -> Any:
    storage = t.StorageDescriptor(
        cols=[t.FieldSchema("n", "int", "a number")],
        inputFormat="org.apache.hadoop.mapred.TextInputFormat",
        outputFormat="org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat",
        serdeInfo=t.SerDeInfo(serializationLib="org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe", parameters={}),
    )
    fields = [t.FieldSchema(key, kind) for key, kind in (keys or {}).items()]
    return t.Table(name, database, sd=storage, partitionKeys=fields, parameters={}, tableType="MANAGED_TABLE")


def directory(thing: Any) -> Path:
    return Path(thing.sd.location.removeprefix("file:"))


class WithClient(WithServer):
    def setUp(self) -> None:
        self.client = self.enterContext(metastore_client(self.skep.metastore_port))


class Catalog(WithClient):
    def test_databases_and_functions(self) -> None:
        client = self.client
        client.create_database(t.Database("Shop", "teas", parameters={"a": "b"}))
        self.assertRaises(t.AlreadyExistsException, client.create_database, t.Database("shop"))
        self.assertEqual(client.get_databases("@hive#sh*|x"), ["shop"])
        shop = client.get_database_req(t.GetDatabaseRequest("@hive#shop"))
        self.assertEqual(shop.locationUri, f"file:{self.skep.folder}/home/dfs/user/hive/warehouse/shop.db")
        shop.parameters["c"] = "d"
        client.alter_database("shop", shop)
        self.assertEqual(client.get_database("shop"), shop)

        client.create_function(t.Function("f", "shop", "a.B", resourceUris=[t.ResourceUri(1, "file:/b.jar")]))
        function = client.get_function("shop", "F")
        function.className = "a.C"
        client.alter_function("shop", "f", function)
        self.assertEqual([one.className for one in client.get_all_functions().functions], ["a.C"])
        self.assertRaisesRegex(t.InvalidOperationException, "not empty", client.drop_database, "shop", True, False)
        client.drop_database("shop", True, True)
        self.assertRaises(t.NoSuchObjectException, client.get_database, "shop")

    def test_a_table_from_its_creation_to_its_drop(self) -> None:
        client = self.client
        client.set_ugi("ann", [])
        client.create_table_req(t.CreateTableRequest(text_table("default", "cups")))
        self.assertRaises(t.AlreadyExistsException, client.create_table, text_table("default", "cups"))
        self.assertRaises(t.InvalidObjectException, client.create_table, text_table("nowhere", "cups"))
        self.assertRaises(t.InvalidObjectException, client.create_table, text_table("default", "../cups"))
        table = client.get_table_req(t.GetTableRequest("default", "CUPS")).table
        (directory(table) / "part-0").write_text("7\n")
        table.tableName = "mugs"
        table.sd.cols.append(t.FieldSchema("about", "struct<from:string,two words:int>"))
        client.alter_table_req(t.AlterTableRequest(None, "default", "cups", table))
        self.assertEqual(self.skep.sql("select * from mugs"), [["7", "NULL"]])
        self.assertIn('for \\"ann\\": create_table_req default.cups', self.skep.command("log"))

        table = client.get_table("default", "mugs")
        self.assertEqual((directory(table).name, table.sd.cols[1].type), ("mugs", "struct<from:string,two words:int>"))
        client.drop_table("default", "mugs", False)
        self.assertEqual((directory(table) / "part-0").read_text(), "7\n")
        self.assertRaises(t.NoSuchObjectException, client.get_table, "default", "mugs")

    def test_transactional_tables_are_plain(self) -> None:
        self.skep.sql(
            "create table acid (n int primary key disable novalidate) stored as parquet tblproperties ('transactional'='true')"
        )
        table = self.client.get_table("default", "acid")
        self.assertNotIn("transactional", table.parameters)
        table.parameters["a"] = "b"
        self.client.alter_table("default", "acid", table)
        self.assertEqual(
            self.skep.sql("insert into acid values (1); update acid set n = 2; select * from acid"), [["2"]]
        )
        keys = self.client.get_primary_keys(t.PrimaryKeysRequest("default", "acid")).primaryKeys
        self.assertEqual([key.column_name for key in keys], ["n"])

    def test_partitions(self) -> None:
        client, table = self.client, text_table("default", "days", {"dt": "string", "hour": "int"})
        client.create_table(table)
        names = [[day, hour] for day in ["a", "b:c", "d"] for hour in ["9", "10"]]
        self.assertEqual(
            client.add_partitions([t.Partition(name, "default", "days", sd=table.sd) for name in names]), 6
        )
        again = [t.Partition(name, "default", "days") for name in [["a", "9"], ["e", "1"]]]
        self.assertRaises(t.AlreadyExistsException, client.add_partitions, again)
        added = client.add_partitions_req(t.AddPartitionsRequest("default", "days", again, True)).partitions
        self.assertEqual([one.values for one in added], [["e", "1"]])
        for condition, expected in {
            'dt = "a"': "a10 a9",
            "dt > 'a' and hour > 9": "b:c10 d10",
            "9 >= hour and (dt = 'a' or dt = 'e')": "a9 e1",
            "dt like 'b.*' AND hour != 9": "b:c10",
            "hour between 2 and 9 and (dt) in ('d', 'x')": "d9",
            "dt not between 'a' and 'd' or dt < 'b' and hour = 10": "a10 e1",
            "dt > 'd' and dt < 'a'": "",
        }.items():
            found = client.get_partitions_by_filter("default", "days", condition, -1)
            self.assertEqual(" ".join("".join(one.values) for one in found), expected, condition)
        for condition in ["n = 1", "dt =", "dt = 'a", "(" * 5000]:
            self.assertRaises(t.MetaException, client.get_partitions_by_filter, "default", "days", condition, -1)
        self.assertEqual(
            client.get_partition_names_ps("default", "days", ["", "9"], 2), ["dt=a/hour=9", "dt=b%3Ac/hour=9"]
        )

        partition = client.get_partition_by_name("default", "days", "dt=b%3Ac/hour=9")
        (directory(partition) / "part-0").write_text("7\n")
        partition.values = ["z", "0"]
        client.rename_partition("default", "days", ["b:c", "9"], partition)
        self.assertEqual(self.skep.sql("select * from days"), [["7", "z", "0"]])
        client.drop_partition("default", "days", ["z", "0"], True)
        self.assertRaises(t.NoSuchObjectException, client.get_partition, "default", "days", ["z", "0"])

    def test_odd_names_of_partitions(self) -> None:
        client = self.client
        client.create_table(text_table("default", "odd", {"a": "string", "b": "string"}))
        names = [["x", "y"], ["x\x01", "thé"], ["xx", "y"]]
        client.add_partitions([t.Partition(name, "default", "odd") for name in names])
        self.assertEqual([one.values for one in client.get_partitions("default", "odd", -1)], names)
        self.assertEqual(client.get_num_partitions_by_filter("default", "odd", "b = 'y'"), 2)
        found = client.get_partitions_by_names("default", "odd", ["a=x/b=y", "a=x", "a=no/b=y", "a=x/b=y"])
        self.assertEqual([one.values for one in found], names[:1])
        self.assertRaises(t.NoSuchObjectException, client.get_partition, "default", "odd", ["x"])
        self.assertRaises(t.InvalidObjectException, client.add_partition, t.Partition(["x"], "default", "odd"))
        self.assertEqual(len(client.get_table_objects_by_name("default", ["odd", "ODD", "none"])), 1)

    def test_statistics_are_kept_until_a_purge(self) -> None:
        client = self.client
        client.create_table(text_table("default", "measured"))
        data = t.ColumnStatisticsData(longStats=t.LongColumnStatsData(-5, 987654321987, 1, 3))
        figures = [t.ColumnStatisticsObj("n", "int", data)]
        subject = t.ColumnStatisticsDesc(True, "default", "measured")
        client.update_table_column_statistics(t.ColumnStatistics(subject, figures))
        client.alter_table("default", "measured", client.get_table("default", "measured"))
        request = t.TableStatsRequest("default", "measured", ["n"])
        self.assertEqual(client.get_table_statistics_req(request).tableStats, figures)
        self.assertNotIn("987654321987", self.skep.command("log"))
        self.skep.sql("purge table measured")
        self.assertEqual(client.get_table_statistics_req(request).tableStats, [])
        self.skep.command("verify")

    def test_notifications(self) -> None:
        start = self.client.get_current_notificationEventId().eventId
        self.skep.sql(
            "create table told (n int) partitioned by (dt string); insert into told partition (dt='a') values (1); drop table told"
        )
        events = self.client.get_next_notification(t.NotificationEventRequest(start, 10)).events
        kinds = ["CREATE_TABLE", "ADD_PARTITION", "INSERT", "DROP_TABLE"]
        self.assertEqual([(one.eventId, one.eventType) for one in events], list(enumerate(kinds, start + 1)))
        self.assertEqual(
            self.client.get_next_notification(t.NotificationEventRequest(start + 2, 1)).events, events[2:3]
        )
        message, table = json.loads(events[1].message), t.Table()
        self.assertEqual(message["partitions"], [{"dt": "a"}])
        table.read(TJSONProtocol.TJSONProtocol(TTransport.TMemoryBuffer(message["tableObjJson"].encode())))
        self.assertEqual((table.tableName, table.sd.cols[0].type), ("told", "int"))

    def test_an_unknown_call(self) -> None:
        with self.assertRaises(TApplicationException) as raised:
            self.client.get_open_txns()
        self.assertEqual(raised.exception.type, TApplicationException.UNKNOWN_METHOD)
        self.client.shutdown()
        self.assertIn("default", self.client.get_all_databases())


class Grants(WithClient):
    settings = ("skep.metastore.user=spark", "hive.metastore.partition.name.whitelist.pattern=[a-z]*")

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.skep.sql("create user spark")

    def test_a_change_keeps_the_owner(self) -> None:
        self.skep.sql("""
            create role etl; grant role etl to user spark; create database team; create table team.teas (n int);
            alter database team set owner role etl; alter table team.teas set owner role etl""")
        client = self.client
        database, table = client.get_database("team"), client.get_table("team", "teas")
        database.parameters["a"] = table.parameters["a"] = "b"
        client.alter_database("team", database)
        client.alter_table("team", "teas", table)
        self.assertEqual([client.get_database("team").ownerName, client.get_table("team", "teas").owner], ["etl"] * 2)

    def test_partition_values_keep_to_their_pattern(self) -> None:
        client = self.client
        client.create_table(text_table("default", "days", {"dt": "string"}))
        self.addCleanup(client.drop_table, "default", "days", True)
        client.add_partition(t.Partition(["a"], "default", "days"))
        refused = t.Partition(["A"], "default", "days")
        self.assertRaisesRegex(t.InvalidObjectException, "does not match", client.add_partition, refused)
        self.assertRaises(t.InvalidOperationException, client.rename_partition, "default", "days", ["a"], refused)

    def test_the_configured_user_has_only_its_grants(self) -> None:
        self.skep.sql("create table secret (n int)")
        self.client.create_table(text_table("default", "own"))
        self.assertEqual(self.client.get_all_tables("default"), ["own"])
        self.assertRaisesRegex(t.MetaException, "denied", self.client.drop_table, "default", "secret", True)
        elsewhere = text_table("default", "elsewhere")
        elsewhere.sd.location = f"file:{self.skep.folder}"
        self.assertRaisesRegex(t.MetaException, "denied", self.client.create_table, elsewhere)


class Locks(WithClient):
    settings = ("hive.txn.timeout=2s",)

    def lock(self, kind: int, table: str) -> Any:
        component = t.LockComponent(kind, t.LockLevel.TABLE, "default", table)
        return self.client.lock(t.LockRequest([component], user="ann", hostname="here"))

    def test_a_lock_waits_until_the_one_before_expires(self) -> None:
        first, other = self.lock(t.LockType.EXCLUSIVE, "a"), self.lock(t.LockType.EXCLUSIVE, "b")
        second = self.lock(t.LockType.SHARED_READ, "a")
        acquired, waiting = t.LockState.ACQUIRED, t.LockState.WAITING
        self.assertEqual([first.state, other.state, second.state], [acquired, acquired, waiting])
        until(lambda: self.client.check_lock(t.CheckLockRequest(second.lockid)).state == acquired)
        self.assertRaises(t.NoSuchLockException, self.client.unlock, t.UnlockRequest(first.lockid))

    def test_a_lock_cannot_fill_the_memory(self) -> None:
        self.assertRaisesRegex(TApplicationException, "limit of 8 KiB", self.lock, t.LockType.EXCLUSIVE, "a" * 9000)


class Iceberg(WithClient):
    def catalog(self) -> Any:
        return HiveCatalog(
            "skep", uri=self.skep.metastore, **{"lock-check-min-wait-time": "0.01", "lock-check-retries": "50"}
        )

    def test_concurrent_commits(self) -> None:
        logging.getLogger("pyiceberg").setLevel(logging.ERROR)
        writers, rounds, schema = 4, 3, pyarrow.schema([("n", pyarrow.int64())])
        self.catalog().create_namespace("lake")
        self.catalog().create_table("lake.events", schema)
        start = threading.Barrier(writers)

        def write(writer: int) -> None:
            catalog, numbers = self.catalog(), list(range(writer * rounds, (writer + 1) * rounds))
            start.wait()
            while numbers:
                try:
                    catalog.load_table("lake.events").append(pyarrow.table({"n": numbers[-1:]}, schema))
                    numbers.pop()
                except CommitFailedException:
                    continue

        stale = deepcopy(self.client.get_table("lake", "events"))
        with ThreadPoolExecutor(writers) as pool:
            list(pool.map(write, range(writers)))
        stale.parameters["previous_metadata_location"] = stale.parameters["metadata_location"]
        stale.parameters["metadata_location"] = "file:/late.json"
        self.assertRaisesRegex(t.MetaException, "has been modified", self.client.alter_table, "lake", "events", stale)

        catalog = self.catalog()
        catalog.rename_table("lake.events", "lake.renamed")
        found = catalog.load_table("lake.renamed").scan().to_arrow()["n"].to_pylist()
        self.assertEqual(sorted(found), list(range(writers * rounds)))
        self.assertEqual(catalog.list_tables("lake"), [("lake", "renamed")])
        for sql in ["select * from lake.renamed", "insert into lake.renamed values (1)"]:
            self.assertIn("has the format iceberg", self.skep.command("-e", sql, check=False))
        catalog.drop_table("lake.renamed")
        self.assertRaises(NoSuchTableError, catalog.load_table, "lake.renamed")
