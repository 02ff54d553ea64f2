-- Makes the table that the shell imports the feed into, with as much memory as psql is given.
pragma foreign_keys = on;
pragma cache_size = -262144;
pragma temp_store = memory;
create temporary table feed (product_code text, warehouse text, available int, overselling int, status text);
