-- Makes 100,000 partitions of the first 1,000 (ten days) in the real Metastore's database. These are the rows that
-- its add_partitions writes, which would take many minutes. Their ids lie far beyond those that it hands out.
create temporary table copies as
select "PART_ID", "SD_ID", "SERDE_ID", n * 1000000::bigint as shift,
  "PART_KEY_VAL" as old_day, to_char("PART_KEY_VAL"::date + 10 * n, 'YYYY-MM-DD') as day
from "PARTITIONS" join "SDS" using ("SD_ID") join "PARTITION_KEY_VALS" using ("PART_ID"), generate_series(1, 99) n
where "INTEGER_IDX" = 0;

insert into "SERDES" ("SERDE_ID", "NAME", "SLIB")
select "SERDE_ID" + shift, "NAME", "SLIB" from copies join "SERDES" using ("SERDE_ID");

insert into "SDS" ("SD_ID", "SERDE_ID", "LOCATION",
  "CD_ID", "INPUT_FORMAT", "OUTPUT_FORMAT", "IS_COMPRESSED", "IS_STOREDASSUBDIRECTORIES", "NUM_BUCKETS")
select "SD_ID" + shift, "SERDE_ID" + shift, replace("LOCATION", old_day, day),
  "CD_ID", "INPUT_FORMAT", "OUTPUT_FORMAT", "IS_COMPRESSED", "IS_STOREDASSUBDIRECTORIES", "NUM_BUCKETS"
from copies join "SDS" using ("SD_ID", "SERDE_ID");

insert into "PARTITIONS" ("PART_ID", "SD_ID", "PART_NAME", "TBL_ID", "CREATE_TIME", "LAST_ACCESS_TIME")
select "PART_ID" + shift, "SD_ID" + shift, replace("PART_NAME", old_day, day), "TBL_ID", "CREATE_TIME", "LAST_ACCESS_TIME"
from copies join "PARTITIONS" using ("PART_ID", "SD_ID");

insert into "PARTITION_KEY_VALS" ("PART_ID", "PART_KEY_VAL", "INTEGER_IDX")
select "PART_ID" + shift, replace("PART_KEY_VAL", old_day, day), "INTEGER_IDX"
from copies join "PARTITION_KEY_VALS" using ("PART_ID");

insert into "PARTITION_PARAMS" ("PART_ID", "PARAM_KEY", "PARAM_VALUE")
select "PART_ID" + shift, "PARAM_KEY", "PARAM_VALUE" from copies join "PARTITION_PARAMS" using ("PART_ID");

vacuum analyze;
checkpoint;
