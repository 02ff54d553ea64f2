-- Makes the table that psql copies the feed into.
set work_mem = '256MB';
set temp_buffers = '256MB';
create temporary table feed (product_code text, warehouse text, available int, overselling int, status text);
