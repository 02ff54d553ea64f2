-- Merges the copied feed, skipping unchanged rows. It validates nothing and keeps no record.
analyze feed;

merge into stock_level as stock
using (select feed.*, warehouse.id as warehouse_id
         from feed
         join warehouse on warehouse.code = feed.warehouse) as sent
   on stock.product_code = sent.product_code and stock.warehouse_id = sent.warehouse_id
 when matched and (stock.available, stock.overselling, stock.status)
                  is distinct from (sent.available, sent.overselling, sent.status) then
      update set available = sent.available, overselling = sent.overselling, status = sent.status,
                 version = stock.version + 1, modified_at = now()
 when not matched then
      insert (product_code, warehouse_id, available, overselling, status, version, modified_at)
      values (sent.product_code, sent.warehouse_id, sent.available, sent.overselling, sent.status, 0, now());
