"""An Airflow 3 DAG over Skep's REST API: load a day's file, wait for its partition, and total it.

Copy it to Airflow's DAG folder, and give the workers SKEP_URL, SKEP_TOKEN, and in SKEP_INCOMING a folder with files
such as 2024-01-01.csv, whose lines are `tea,amount`. Each write has a key made of the run and the task, so a retry
never loads or adds twice, even if the worker or the server died halfway.
"""

# mypy: disable-error-code="import-not-found"
import json
import os
import urllib.error
import urllib.request
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, BinaryIO

from airflow.providers.standard.operators.python import PythonOperator
from airflow.providers.standard.sensors.python import PythonSensor
from airflow.sdk import DAG, get_current_context

ORDERS = "/v1/databases/shop/tables/orders"
POLL_SECONDS = 20


class Refused(Exception):
    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(json.dumps(problem))


def call(path: str, body: bytes | BinaryIO | None = None) -> Any:
    headers = {"Authorization": f"Bearer {os.environ['SKEP_TOKEN']}"}
    if body is not None:
        task = get_current_context()["ti"]
        headers["Idempotency-Key"] = f"{task.dag_id}/{task.run_id}/{task.task_id}"
    request = urllib.request.Request(os.environ["SKEP_URL"] + path, body, headers)
    try:
        with urllib.request.urlopen(request, timeout=600) as response:
            return json.load(response)
    except urllib.error.HTTPError as error:
        raise Refused(json.load(error)) from None


def run(sql: str, **parameters: str) -> None:
    request = {"sql": sql, "parameters": parameters, "wait": 0, "timeout": 3600}
    status = call("/v1/statements", json.dumps(request).encode())
    while status["state"] in ("waiting", "running"):
        status = call(f"/v1/statements/{status['id']}?wait={POLL_SECONDS}")
        print(status["state"], status["progress"])
    if status["error"]:
        raise Refused(status["error"])
    print(*status["warnings"], sep="\n")


def prepare() -> None:
    run("""
        create database if not exists shop;
        create table if not exists shop.orders (tea string, amount decimal(10,2)) partitioned by (dt string)
          row format delimited fields terminated by ',';
        create table if not exists shop.totals (dt string, tea string, amount decimal(20,2)) stored as parquet""")


def load(ds: str) -> None:
    with Path(os.environ["SKEP_INCOMING"], f"{ds}.csv").open("rb") as file:
        call(f"{ORDERS}/files?partition=dt={ds}&name={ds}.csv", file)


def has_arrived(ds: str) -> bool:
    return bool(call(f"{ORDERS}/partitions?filter=dt={ds}&wait={POLL_SECONDS}")["items"])


def total(ds: str) -> None:
    run("insert into shop.totals select dt, tea, sum(amount) from shop.orders where dt = :day group by dt, tea", day=ds)


with DAG(
    "skep_orders",
    schedule="@daily",
    start_date=datetime(2024, 1, 1, tzinfo=UTC),
    default_args={"retries": 3, "retry_delay": timedelta(seconds=10)},
) as dag:
    prepared = PythonOperator(task_id="prepare", python_callable=prepare)
    prepared.set_downstream(PythonOperator(task_id="load", python_callable=load))
    # The wait does not depend on the load: anyone may bring the partition.
    arrived = PythonSensor(
        task_id="wait", python_callable=has_arrived, mode="reschedule", poke_interval=5, timeout=86400
    )
    prepared.set_downstream(arrived)
    arrived.set_downstream(PythonOperator(task_id="total", python_callable=total))
