{# dbt-hive's own snapshots insist on Delta tables, which Hive does not have. dbt's generic ones need only MERGE. #}
{% materialization snapshot, adapter='hive' %}
  {% do model.update({'database': none}) %}
  {{ return(dbt.materialization_snapshot_default()) }}
{% endmaterialization %}

{% macro hive__snapshot_merge_sql(target, source, insert_cols) %}
  merge into {{ target }} as t using {{ source }} as s on s.dbt_scd_id = t.dbt_scd_id
  when matched and t.dbt_valid_to is null and s.dbt_change_type in ('update', 'delete')
    then update set dbt_valid_to = s.dbt_valid_to
  when not matched and s.dbt_change_type = 'insert'
    then insert values ({% for column in adapter.get_columns_in_relation(target) %}{{ ', ' if not loop.first }}s.{{ column.name }}{% endfor %})
{% endmacro %}

{# It only warns, and asks the adapter for something that dbt-hive does not have. #}
{% macro check_time_data_types(sql) %}{% endmacro %}

{# The generic one makes a temporary table, which dbt-hive puts in the wrong schema. dbt-hive's own makes a view. #}
{% macro build_snapshot_staging_table(strategy, sql, target_relation) %}
  {{ return(hive_build_snapshot_staging_table(strategy, sql, target_relation)) }}
{% endmacro %}

{# Hive puts a table's name before each column of `select *`, so dbt would take every column for a new one. #}
{% macro hive__get_columns_in_query(select_sql) %}
  {{ return(dbt.default__get_columns_in_query(select_sql) | map('replace', '__dbt_sbq.', '') | list) }}
{% endmacro %}
