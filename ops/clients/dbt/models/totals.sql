{{ config(materialized='table', file_format='parquet') }}
select name, sum(cups) as cups from {{ ref('sales') }} group by name
