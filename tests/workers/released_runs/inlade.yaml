# Each plan is named for the state in which its run was left. It appends to two tables of its own.
version: 1
connections: {db: "${SHOP}"}
imports:
  failed_orders: {from: orders.csv, into: db.failed_order, mode: append}
  failed_lines: {from: late.csv, into: db.failed_line, mode: append}
  committed_orders: {from: orders.csv, into: db.committed_order, mode: append}
  committed_lines: {from: lines.csv, into: db.committed_line, mode: append, after: "hooks:committed"}
  written_orders: {from: orders.csv, into: db.written_order, mode: append}
  written_lines:
    from: lines.csv
    into: db.written_line
    mode: append
    partitions: 2
    transform: "hooks:keep"
    on_changes: "hooks:written"
  detached_orders: {from: orders.csv, into: db.detached_order, mode: append}
  detached_lines: {from: lines.csv, into: db.detached_line, mode: append}
  visits: {from: orders.csv, into: db.visit, mode: append}
plans:
  failed:
    imports: [failed_orders, failed_lines]
    before: {sql: "insert into journal values ('failed')", connection: db}
  committed:
    imports: [committed_orders, committed_lines]
    before: {sql: "insert into journal values ('committed')", connection: db}
  written:
    imports: [written_orders, written_lines]
    before: {sql: "insert into journal values ('written')", connection: db}
  detached:
    imports: [detached_orders, detached_lines]
    before: {sql: "insert into journal values ('detached')", connection: db}
  other: {imports: [visits]}
