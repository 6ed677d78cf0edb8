{{ config(materialized='incremental', incremental_strategy='insert_overwrite', partition_by='dt') }}
select sum(cups) as cups, dt from {{ ref('sales') }} group by dt
