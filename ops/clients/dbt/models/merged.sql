{{ config(materialized='incremental', incremental_strategy='merge', unique_key='id', file_format='parquet',
          tbl_properties={'transactional': 'true'}) }}
select id, cups from {{ ref('sales') }}
