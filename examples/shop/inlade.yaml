version: 1

connections:
  shop: ${SHOP_URL:-sqlite:///shop.db}

imports:
  categories:
    from: feeds/categories.csv      # `parent` fills parent_id by look-up, even where the parent comes later
    into: shop.category

  products:
    from: feeds/products.csv
    into: shop.product
    tags: [catalogue]
    columns:
      code: sku
      uid: {on_insert: uuid()}
      brand_id: {from: brand, lookup: {by: name, ignore_case: true}, if_unknown: create}
      weight_kg: {sql: "grams::decimal(12, 0) * 0.001"}
    where: sku not like 'TEST%'
    new_columns: ignore             # `categories` is for the next import
    version_column: version
    touch_column: modified_at
    prune: {set: {active: false}}   # a product that leaves the feed is hidden until it returns
    after: hooks:report_stale_pages

  product_categories:               # the same file, which is read once
    from: feeds/products.csv
    into: shop.product_category
    tags: [catalogue]
    split: {column: categories, separator: "|"}
    columns:
      product_id: {from: sku, lookup: code}
      category_id: {from: categories, lookup: code}
    where: sku not like 'TEST%'
    new_columns: ignore
    prune: {within: [product_id]}   # each product's links are replaced

  regions:
    from: feeds/regions.csv
    into: shop.region

  prices:
    from: {path: feeds/prices.csv, decimal: ",", date_format: DD.MM.YYYY}
    into: shop.price
    columns:
      product_id: {from: sku, lookup: code}
      region_id: {from: [country, region], lookup: [country, name]}
    newer: valid_from               # a late file cannot bring an old price back

  stock:
    from: {path: "feeds/stock-*.csv", pick: newest}
    into: shop.stock_level
    transform: hooks:clean_stock
    columns:
      product_id: {from: sku, lookup: code}
      warehouse_id: {from: site, lookup: code, if_unknown: create}
      available: {sql: "on_hand::int - coalesce(reserved::int, 0)"}
    checks:
      not_negative: on_hand::int >= 0
    max_rejects: 20%
