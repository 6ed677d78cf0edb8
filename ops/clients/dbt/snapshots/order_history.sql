{% snapshot order_history %}
{{ config(target_schema='shop', unique_key='id', strategy='check', check_cols=['cups'], file_format='parquet',
          tbl_properties={'transactional': 'true'}) }}
select id, cups from raw.orders
{% endsnapshot %}
