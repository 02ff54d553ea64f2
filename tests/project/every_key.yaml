version: 1
include: []

x-audited: &audited
  version_column: version
  touch_column: updated_at

connections:
  shop: sqlite:///shop.db
  erp:
    url: ${ERP_URL:-postgresql://loader@db.example.com/erp}
    aliases: {test: "${ERP_TEST_URL}"}
    ledger: ops.markers
    lock_timeout: 2m
    max_jobs: 6

imports:
  warehouses:
    from: feeds/warehouses.csv
    into: shop.warehouse
    fill_down: {columns: [city], within: [country]}
    unpivot: {columns: [north, south], name: wing, value: area}
  orders:
    from: feeds/orders.csv
    into: shop.sales_order
    group_by: [number]
    reject_unit: row
    children:
      lines:
        into: shop.order_line
        foreign_key: order_id
        columns: {line_no: {position: true}}
  stock:
    <<: *audited
    from:
      path: [feeds/stock-*.csv, late.csv]
      pick: newest
      format: csv
      delimiter: ";"
      encoding: windows-1252
      header_row: 3
      quote: none
      escape: '\'
      short_rows: pad
      footer_rows: 2
      record_types: {H: [number:8, day: 10], T: []}
      column_names: [sku, qty]
      sheet: 2
      records: data.items
      widths: {sku: 10, qty: 11-15}
      null: [NULL, N/A]
      decimal: ","
      thousands: .
      percent: fraction
      currency: EUR
      date_format: DD.MM.YYYY
      timezone: Europe/Berlin
      verbatim: true
      keep_totals: true
    into: erp.sales.stock_level
    mode: insert
    key: {columns: [product_id, warehouse_id], ignore_case: true, nulls_match: true}
    columns:
      note: Größe
      internal: false
      supplier_id: {value: ACME, lookup: code}
      uid: {on_insert: uuid()}
      number: {sequence: stock_numbers}
      available: {sql: "on_hand::int - reserved::int"}
      active: {from: flag, default: true, values: {Y: true, N: false, "?": null}, empty: keep, overwrite: always}
      price: {decimal: ., thousands: ",", percent: fraction, currency: USD, round: true, insert_only: true}
      counted_at: {date_format: "%m/%d/%Y", timezone: UTC}
      category_id:
        from: category
        lookup: {by: name, path: {separator: " > ", column: name, parent: up, root: 0, fill: {url: slug}}}
      warehouse_id:
        from: site
        if_unknown: create
        lookup: {table: sales.warehouse, returns: id, by: code, ignore_case: true, on_create: {name: site}}
    duplicates: reject
    empty: blank
    overwrite: always
    new_columns: fail
    strict: true
    create: true
    where: sku <> 'TEST'
    checks:
      positive: on_hand::int >= 0
    split: {column: site, separator: "|"}
    newer: counted_at
    cascade: true
    prune:
      scope: {supplier_id: ACME}
      within: [product_id]
      max: 10%
      max_shrink: 500
      allow_empty: true
      filtered: absent
      cascade: true
      set: {state: gone}
      restore: {state: listed}
    max_rejects: 2.5%
    max_refusals: 50
    rejects: out/rejects.csv
    partitions: {count: 4, by: round_robin}
    writers: 2
    renamed_from: old_stock
    guards:
      {columns: false, cleared: true, rejects: true, shrink: true, order: true,
       repeat: true, cursor: true, emptied: true, stale: true}
    bulk_fk_check: true
    memory_limit: 512MB
    tags: [inventory, nightly]
    order: -5
    transform: hooks:row
    transform_batch: hooks:batch
    before: hooks:before
    on_changes: hooks:changes
    after: hooks:after
    on_reject: app.hooks:reject
  items:
    from: {source: erp, table: item, exclude: cost, incremental: {column: changed, lookback: 5m, keys: [code]}}
    into: shop.product
    prune: true
    needs: warehouses
    timeout: 5m
    partitions: {count: auto, max: 3, by: {size: 100}}
  price_history:
    from: prices.csv
    into: shop.price
    history: {from: valid_from, to: valid_to, open: 9999-12-31, current: is_current}
    commit_every: 2000
    pause: 50ms
  joined:
    from:
      query: select * from a, b
      feeds: {a: {connection: shop, query: select 1 as n, select: n}, b: {python: "hooks:rows"}}
    into: {file: out/joined.parquet, known_hosts: hosts, ssh_key: id}
  levels:
    from: {path: levels/, delimiter: ","}
    into: shop
    impex:
      binding: binding.yaml
      header: INSERT_UPDATE StockLevel;productCode[unique=true];available
      skip_lines: 1
      skip_scripts: true
      properties: {site: berlin}
      locale: de
      files: media

lake: s3://bucket/lake
retention: 30d
state: postgresql://db.example.com/state
lease: 20s

plans:
  nightly:
    groups: [[warehouses], {imports: [{import: "tag:inventory", load: full}], name: rest, atomic: true}]
    exclusive: shop
    when: {sql: select true, connection: shop}
    after_group: hooks:group
    on_event: hooks:event
  exports: {imports: [joined], schedule: {after: nightly, on: always, active: true}}
  timed:
    imports: [warehouses]
    late_after: 26h
    schedule:
      - {cron: "0 2 * * *", timezone: Europe/Berlin, catch_up: none, run_as: loader}
      - {daily: ["02:00", "14:00"], when: "hooks:is_open"}
      - {weekly: {day: sun, at: "02:00"}, load: full}
      - {monthly: {day: last, at: "02:00"}}
      - {every: 90m, starting: "2027-01-04 02:00", alias: prod}
      - {once: "2027-01-04 02:00"}
      - watch: in
        routes: {files: "warehouse-{sequence}.csv", import: warehouses, priority: 1}
        complete: marker
        marker: .ok
        settle: 2s
        wait: 1h

identities:
  loader: {shop: {user: loader, password: secret, role: writer}}

notices:
  chat: {webhook: "https://chat.example.com/hook", headers: {X-Team: data}, on: failure, plans: nightly}
  team: {email: data@example.com, smtp: "smtps://mail.example.com", from: inlade@example.com}

sources:
  supplier: {path: "sftp://feeds@files.example.com/out", known_hosts: keys/hosts, ssh_key: keys/feeds}
  prices: {path: "https://example.com/prices", http_headers: {X-Key: secret}}
  erp:
    connection: erp
    tables: ["inv*"]
    threads: 2
    refresh: scheduled
    retries: 1
    connect_timeout: 5s
    query_timeout: 2h
    wait_timeout: 1d
