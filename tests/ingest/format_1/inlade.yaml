version: 1
connections:
  erp: shop.db
  shop: shop.db
sources:
  erp: {connection: erp}
imports:
  items:
    from: {source: erp, table: sent, incremental: at}
    into: shop.item
    new_columns: ignore
    prune: {set: {active: false}}
