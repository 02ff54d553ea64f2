-- Merges the imported feed, skipping unchanged rows. It validates nothing and keeps no record.
analyze temp.feed;

insert into stock_level (product_code, warehouse_id, available, overselling, status, version, modified_at)
select product_code, warehouse.id, available, overselling, status, 0, strftime('%Y-%m-%d %H:%M:%f')
  from feed
  join warehouse on warehouse.code = feed.warehouse
 where true
    on conflict (product_code, warehouse_id) do update
   set available = excluded.available, overselling = excluded.overselling, status = excluded.status,
       version = version + 1, modified_at = excluded.modified_at
 where (available, overselling, status) is not (excluded.available, excluded.overselling, excluded.status);
