{{ config(materialized='incremental', incremental_strategy='append') }}
select id, cups from {{ ref('sales') }}
{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}
