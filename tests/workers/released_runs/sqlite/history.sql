BEGIN TRANSACTION;
CREATE TABLE alembic_version (
    version_num VARCHAR(32) NOT NULL,
    CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0005');
CREATE TABLE alerts (
    topic TEXT NOT NULL,
    item TEXT NOT NULL,
    message TEXT NOT NULL,
    since DATETIME NOT NULL,
    PRIMARY KEY (topic, item)
);
CREATE TABLE arrivals (
    folder TEXT NOT NULL,
    name TEXT NOT NULL,
    size BIGINT NOT NULL,
    run INTEGER NOT NULL,
    PRIMARY KEY (folder)
);
CREATE TABLE audit (
    id INTEGER NOT NULL,
    at DATETIME NOT NULL,
    actor TEXT NOT NULL,
    via TEXT NOT NULL,
    address TEXT,
    action TEXT NOT NULL,
    subject TEXT NOT NULL,
    run INTEGER,
    PRIMARY KEY (id)
);
CREATE TABLE credentials (
    digest TEXT NOT NULL,
    kind TEXT NOT NULL,
    owner TEXT,
    label TEXT NOT NULL,
    created_at DATETIME NOT NULL,
    expires_at DATETIME,
    PRIMARY KEY (digest)
);
CREATE TABLE events (
    id INTEGER NOT NULL,
    run INTEGER NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    status TEXT NOT NULL,
    at DATETIME NOT NULL,
    PRIMARY KEY (id),
    CONSTRAINT events_run_fkey FOREIGN KEY(run) REFERENCES runs (number) ON DELETE CASCADE
);
INSERT INTO "events" VALUES(1,1,'import','failed_orders','succeeded','2026-12-31 07:08:07.832670');
INSERT INTO "events" VALUES(2,1,'import','failed_lines','failed','2026-12-31 07:08:07.908086');
INSERT INTO "events" VALUES(3,1,'group','1','failed','2026-12-31 07:08:08.026981');
INSERT INTO "events" VALUES(4,1,'run','failed','failed','2026-12-31 07:08:08.042860');
INSERT INTO "events" VALUES(5,2,'import','committed_orders','succeeded','2026-12-31 07:08:15.590028');
INSERT INTO "events" VALUES(6,3,'import','written_orders','succeeded','2026-12-31 07:08:22.469829');
INSERT INTO "events" VALUES(7,3,'set','set 1 of written_lines','succeeded','2026-12-31 07:08:22.985437');
INSERT INTO "events" VALUES(8,3,'set','set 2 of written_lines','succeeded','2026-12-31 07:08:23.170654');
CREATE TABLE guesses (
    id INTEGER NOT NULL,
    name TEXT NOT NULL,
    address TEXT NOT NULL,
    at DATETIME NOT NULL,
    PRIMARY KEY (id)
);
CREATE TABLE imports (
    run INTEGER NOT NULL,
    position INTEGER NOT NULL,
    name TEXT NOT NULL,
    table_name TEXT NOT NULL,
    status TEXT NOT NULL,
    read BIGINT NOT NULL,
    inserted BIGINT NOT NULL,
    updated BIGINT NOT NULL,
    deleted BIGINT NOT NULL,
    unchanged BIGINT NOT NULL,
    superseded BIGINT NOT NULL,
    skipped BIGINT NOT NULL,
    rejected BIGINT NOT NULL,
    pruned BIGINT NOT NULL,
    rejects_file TEXT,
    error TEXT,
    started_at DATETIME,
    finished_at DATETIME,
    report JSON NOT NULL,
    details JSON NOT NULL,
    PRIMARY KEY (run, position),
    CONSTRAINT imports_run_fkey FOREIGN KEY(run) REFERENCES runs (number) ON DELETE CASCADE
);
INSERT INTO "imports" VALUES(1,0,'failed_orders','failed_order','succeeded',2,2,0,0,0,0,0,0,0,NULL,NULL,'2026-12-31 07:08:07.616721','2026-12-31 07:08:07.818102','{"warnings": [], "reject_reasons": [], "changes": [{"action": "insert", "key": {"id": "1"}, "before": {}, "after": {"id": "1", "code": "A"}, "file": "orders.csv", "line": 2}, {"action": "insert", "key": {"id": "2"}, "before": {}, "after": {"id": "2", "code": "B"}, "file": "orders.csv", "line": 3}], "timings": {"reading": 0.018, "mapping": 0.013, "waiting": 0.003, "comparing": 0.022, "writing": 0.029}, "sets": []}','{"project": "FOLDER/inlade.yaml", "alias": null, "exports": [], "request": {"names": ["failed"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}}');
INSERT INTO "imports" VALUES(1,1,'failed_lines','failed_line','failed',0,0,0,0,0,0,0,0,0,NULL,'There is no file or folder ''FOLDER/late.csv''. Check the path.',NULL,NULL,'{"warnings": [], "reject_reasons": [], "changes": [], "timings": {}, "sets": []}','{"project": "FOLDER/inlade.yaml", "alias": null, "exports": [], "request": {"names": ["failed"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}}');
INSERT INTO "imports" VALUES(2,0,'committed_orders','committed_order','succeeded',2,2,0,0,0,0,0,0,0,NULL,NULL,'2026-12-31 07:08:15.276290','2026-12-31 07:08:15.580101','{"warnings": [], "reject_reasons": [], "changes": [{"action": "insert", "key": {"id": "1"}, "before": {}, "after": {"id": "1", "code": "A"}, "file": "orders.csv", "line": 2}, {"action": "insert", "key": {"id": "2"}, "before": {}, "after": {"id": "2", "code": "B"}, "file": "orders.csv", "line": 3}], "timings": {"reading": 0.045, "mapping": 0.03, "waiting": 0.001, "comparing": 0.056, "writing": 0.043}, "sets": []}','{"project": "FOLDER/inlade.yaml", "alias": null, "exports": [], "request": {"names": ["committed"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}}');
INSERT INTO "imports" VALUES(2,1,'committed_lines','committed_line','succeeded',4,4,0,0,0,0,0,0,0,NULL,NULL,'2026-12-31 07:08:15.657400','2026-12-31 07:08:15.865028','{"warnings": [], "reject_reasons": [], "changes": [{"action": "insert", "key": {"id": "1"}, "before": {}, "after": {"id": "1", "order_id": "1", "quantity": "5"}, "file": "lines.csv", "line": 2}, {"action": "insert", "key": {"id": "2"}, "before": {}, "after": {"id": "2", "order_id": "1", "quantity": "5"}, "file": "lines.csv", "line": 3}, {"action": "insert", "key": {"id": "3"}, "before": {}, "after": {"id": "3", "order_id": "2", "quantity": "7"}, "file": "lines.csv", "line": 4}, {"action": "insert", "key": {"id": "4"}, "before": {}, "after": {"id": "4", "order_id": "2", "quantity": "8"}, "file": "lines.csv", "line": 5}], "timings": {"reading": 0.032, "mapping": 0.004, "waiting": 0.003, "comparing": 0.065, "writing": 0.045}, "sets": []}','{"project": "FOLDER/inlade.yaml", "alias": null, "exports": [], "request": {"names": ["committed"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}}');
INSERT INTO "imports" VALUES(3,0,'written_orders','written_order','succeeded',2,2,0,0,0,0,0,0,0,NULL,NULL,'2026-12-31 07:08:22.079063','2026-12-31 07:08:22.454158','{"warnings": [], "reject_reasons": [], "changes": [{"action": "insert", "key": {"id": "1"}, "before": {}, "after": {"id": "1", "code": "A"}, "file": "orders.csv", "line": 2}, {"action": "insert", "key": {"id": "2"}, "before": {}, "after": {"id": "2", "code": "B"}, "file": "orders.csv", "line": 3}], "timings": {"reading": 0.02, "mapping": 0.017, "waiting": 0.001, "comparing": 0.025, "writing": 0.038}, "sets": []}','{"project": "FOLDER/inlade.yaml", "alias": null, "exports": [], "request": {"names": ["written"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}}');
INSERT INTO "imports" VALUES(3,1,'written_lines','written_line','running',0,0,0,0,0,0,0,0,0,NULL,NULL,'2026-12-31 07:08:22.618943',NULL,'{"warnings": [], "reject_reasons": [], "changes": [], "timings": {"reading": 0.025}, "sets": [{"number": 1, "rows": 2, "status": "succeeded", "worker": "HOST-2019-c1052c", "started_at": "2026-12-31T07:08:22.889590+00:00", "finished_at": "2026-12-31T07:08:22.985437+00:00"}, {"number": 2, "rows": 2, "status": "succeeded", "worker": "HOST-2019-c1052c", "started_at": "2026-12-31T07:08:22.909563+00:00", "finished_at": "2026-12-31T07:08:23.170654+00:00"}]}','{"project": "FOLDER/inlade.yaml", "alias": null, "exports": [], "request": {"names": ["written"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}}');
INSERT INTO "imports" VALUES(4,0,'detached_orders','detached_order','pending',0,0,0,0,0,0,0,0,0,NULL,NULL,NULL,NULL,'{"warnings": [], "reject_reasons": [], "changes": [], "timings": {}, "sets": []}','{"project": "FOLDER/inlade.yaml", "alias": null, "exports": [], "request": {"names": ["detached"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}}');
INSERT INTO "imports" VALUES(4,1,'detached_lines','detached_line','pending',0,0,0,0,0,0,0,0,0,NULL,NULL,NULL,NULL,'{"warnings": [], "reject_reasons": [], "changes": [], "timings": {}, "sets": []}','{"project": "FOLDER/inlade.yaml", "alias": null, "exports": [], "request": {"names": ["detached"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}}');
CREATE TABLE jobs (
    run INTEGER NOT NULL,
    name TEXT NOT NULL,
    position INTEGER NOT NULL,
    kind TEXT NOT NULL,
    status TEXT NOT NULL,
    ticket TEXT,
    queue TEXT,
    worker TEXT,
    old_tickets JSON NOT NULL,
    stop TEXT,
    failures INTEGER NOT NULL,
    losses INTEGER NOT NULL,
    not_before DATETIME,
    started_at DATETIME,
    finished_at DATETIME,
    error TEXT,
    progress JSON,
    definition JSON NOT NULL,
    checkpoint JSON,
    output JSON,
    PRIMARY KEY (run, name),
    CONSTRAINT jobs_run_fkey FOREIGN KEY(run) REFERENCES runs (number) ON DELETE CASCADE
);
INSERT INTO "jobs" VALUES(1,'plan',1,'plan','succeeded',NULL,NULL,'HOST-745-05c520','[]',NULL,0,0,NULL,'2026-12-31 07:08:04.973855','2026-12-31 07:08:07.356491',NULL,'null','{"name": "plan", "kind": "plan", "group": null, "parts": [], "after": [], "feeds": [], "is_of_files": false, "connections": [], "holds": [], "seconds": 0, "remaining": 0, "event": null}',NULL,NULL);
INSERT INTO "jobs" VALUES(1,'before',2,'before','succeeded',NULL,NULL,'HOST-745-05c520','[]',NULL,0,0,NULL,'2026-12-31 07:08:07.435509','2026-12-31 07:08:07.507185',NULL,'null','{"name": "before", "kind": "before", "group": null, "parts": [], "after": [], "feeds": [], "is_of_files": false, "connections": ["db"], "holds": [], "seconds": 0, "remaining": 2.0, "event": null}','{"done": [], "origins": [{"marker": {"run": "44537299-752a-4847-96f0-0562ceeff408", "import_name": "before of failed #2", "part": 0}, "address": "ADDRESS", "connection": "db", "ledger": {"name": "inlade_ledger", "schema": null}, "dry_run": false}], "files": [], "states": [], "adopted": []}','{"imports": {}, "feeds": {}}');
INSERT INTO "jobs" VALUES(1,'load failed_orders',3,'load','succeeded',NULL,NULL,'HOST-745-05c520','[]',NULL,0,0,NULL,'2026-12-31 07:08:07.588923','2026-12-31 07:08:07.832670',NULL,'null','{"name": "load failed_orders", "kind": "load", "group": "1", "parts": [{"name": "failed_orders", "load": null, "table": null, "without": [], "is_second_pass": false, "later": [], "is_pruned_apart": false, "fault": null, "may_repeat": false, "reads": []}], "after": [{"job": "before", "reason": "the `before` hook comes first", "blocks": true}], "feeds": [], "is_of_files": false, "connections": ["db"], "holds": [], "seconds": 1.0, "remaining": 2.0, "event": null}','{"done": [], "origins": [{"marker": {"run": "44537299-752a-4847-96f0-0562ceeff408", "import_name": "failed_orders #3", "part": 0}, "address": "ADDRESS", "connection": "db", "ledger": {"name": "inlade_ledger", "schema": null}, "dry_run": false}], "files": [[null]], "states": [{"result": {"name": "failed_orders", "table": "failed_order", "status": "succeeded", "read": 2, "inserted": 2, "updated": 0, "deleted": 0, "unchanged": 0, "superseded": 0, "skipped": 0, "rejected": 0, "pruned": 0, "rejects_file": null, "error": null, "started_at": "2026-12-31T07:08:07.616721+00:00", "finished_at": "2026-12-31T07:08:07.808184+00:00", "warnings": [], "reject_reasons": [], "changes": [{"action": "insert", "key": {"id": "1"}, "before": {}, "after": {"id": "1", "code": "A"}, "file": "orders.csv", "line": 2}, {"action": "insert", "key": {"id": "2"}, "before": {}, "after": {"id": "2", "code": "B"}, "file": "orders.csv", "line": 3}], "timings": {"reading": 0.018, "mapping": 0.013, "waiting": 0.003, "comparing": 0.022, "writing": 0.029}, "sets": []}, "change_sets": ["job-0000003/000000"], "pruning": null}], "adopted": []}','{"imports": {}, "feeds": {}}');
INSERT INTO "jobs" VALUES(1,'load failed_lines',4,'load','failed',NULL,NULL,'HOST-745-05c520','[]',NULL,0,0,NULL,'2026-12-31 07:08:07.874381','2026-12-31 07:08:07.908086','There is no file or folder ''FOLDER/late.csv''. Check the path.','null','{"name": "load failed_lines", "kind": "load", "group": "1", "parts": [{"name": "failed_lines", "load": null, "table": null, "without": [], "is_second_pass": false, "later": [], "is_pruned_apart": false, "fault": null, "may_repeat": false, "reads": []}], "after": [{"job": "load failed_orders", "reason": "the foreign key failed_line(order_id) refers to failed_order", "blocks": true}, {"job": "before", "reason": "the `before` hook comes first", "blocks": true}], "feeds": [], "is_of_files": false, "connections": ["db"], "holds": [], "seconds": 1.0, "remaining": 1.0, "event": null}',NULL,NULL);
INSERT INTO "jobs" VALUES(1,'post-load 1',5,'post-load','succeeded',NULL,NULL,'HOST-745-05c520','[]',NULL,0,0,NULL,'2026-12-31 07:08:08.006279','2026-12-31 07:08:08.026981',NULL,'null','{"name": "post-load 1", "kind": "post-load", "group": "1", "parts": [{"name": "failed_orders", "load": null, "table": {"name": "failed_order", "schema": null}, "without": [], "is_second_pass": false, "later": [], "is_pruned_apart": false, "fault": null, "may_repeat": false, "reads": []}, {"name": "failed_lines", "load": null, "table": {"name": "failed_line", "schema": null}, "without": [], "is_second_pass": false, "later": [], "is_pruned_apart": false, "fault": null, "may_repeat": false, "reads": []}], "after": [{"job": "before", "reason": "the `before` hook comes first", "blocks": true}, {"job": "load failed_orders", "reason": "its group ends", "blocks": false}, {"job": "load failed_lines", "reason": "its group ends", "blocks": false}], "feeds": [], "is_of_files": false, "connections": ["db"], "holds": [], "seconds": 0, "remaining": 0.0, "event": null}',NULL,'{"imports": {}, "feeds": {}}');
INSERT INTO "jobs" VALUES(2,'plan',1,'plan','succeeded',NULL,NULL,'HOST-1504-cd59a5','[]',NULL,0,0,NULL,'2026-12-31 07:08:13.365197','2026-12-31 07:08:15.038440',NULL,'null','{"name": "plan", "kind": "plan", "group": null, "parts": [], "after": [], "feeds": [], "is_of_files": false, "connections": [], "holds": [], "seconds": 0, "remaining": 0, "event": null}',NULL,NULL);
INSERT INTO "jobs" VALUES(2,'before',2,'before','succeeded',NULL,NULL,'HOST-1504-cd59a5','[]',NULL,0,0,NULL,'2026-12-31 07:08:15.132283','2026-12-31 07:08:15.210898',NULL,'null','{"name": "before", "kind": "before", "group": null, "parts": [], "after": [], "feeds": [], "is_of_files": false, "connections": ["db"], "holds": [], "seconds": 0, "remaining": 2.0, "event": null}','{"done": [], "origins": [{"marker": {"run": "ede1d32f-eace-4dac-8ce3-46e1470383b9", "import_name": "before of committed #2", "part": 0}, "address": "ADDRESS", "connection": "db", "ledger": {"name": "inlade_ledger", "schema": null}, "dry_run": false}], "files": [], "states": [], "adopted": []}','{"imports": {}, "feeds": {}}');
INSERT INTO "jobs" VALUES(2,'load committed_orders',3,'load','succeeded',NULL,NULL,'HOST-1504-cd59a5','[]',NULL,0,0,NULL,'2026-12-31 07:08:15.249640','2026-12-31 07:08:15.590028',NULL,'null','{"name": "load committed_orders", "kind": "load", "group": "1", "parts": [{"name": "committed_orders", "load": null, "table": null, "without": [], "is_second_pass": false, "later": [], "is_pruned_apart": false, "fault": null, "may_repeat": false, "reads": []}], "after": [{"job": "before", "reason": "the `before` hook comes first", "blocks": true}], "feeds": [], "is_of_files": false, "connections": ["db"], "holds": [], "seconds": 1.0, "remaining": 2.0, "event": null}','{"done": [], "origins": [{"marker": {"run": "ede1d32f-eace-4dac-8ce3-46e1470383b9", "import_name": "committed_orders #3", "part": 0}, "address": "ADDRESS", "connection": "db", "ledger": {"name": "inlade_ledger", "schema": null}, "dry_run": false}], "files": [[null]], "states": [{"result": {"name": "committed_orders", "table": "committed_order", "status": "succeeded", "read": 2, "inserted": 2, "updated": 0, "deleted": 0, "unchanged": 0, "superseded": 0, "skipped": 0, "rejected": 0, "pruned": 0, "rejects_file": null, "error": null, "started_at": "2026-12-31T07:08:15.276290+00:00", "finished_at": "2026-12-31T07:08:15.559902+00:00", "warnings": [], "reject_reasons": [], "changes": [{"action": "insert", "key": {"id": "1"}, "before": {}, "after": {"id": "1", "code": "A"}, "file": "orders.csv", "line": 2}, {"action": "insert", "key": {"id": "2"}, "before": {}, "after": {"id": "2", "code": "B"}, "file": "orders.csv", "line": 3}], "timings": {"reading": 0.045, "mapping": 0.03, "waiting": 0.001, "comparing": 0.056, "writing": 0.043}, "sets": []}, "change_sets": ["job-0000003/000000"], "pruning": null}], "adopted": []}','{"imports": {}, "feeds": {}}');
INSERT INTO "jobs" VALUES(2,'load committed_lines',4,'load','running','6913bc2085fe49efb728051cce974ab5','jobs-HOST-1504-cd59a5','HOST-1504-cd59a5','[]',NULL,0,0,NULL,'2026-12-31 07:08:15.636510',NULL,NULL,'{"name": "committed_lines", "step": "writing", "done": 4, "total": 4}','{"name": "load committed_lines", "kind": "load", "group": "1", "parts": [{"name": "committed_lines", "load": null, "table": null, "without": [], "is_second_pass": false, "later": [], "is_pruned_apart": false, "fault": null, "may_repeat": false, "reads": []}], "after": [{"job": "load committed_orders", "reason": "the foreign key committed_line(order_id) refers to committed_order", "blocks": true}, {"job": "before", "reason": "the `before` hook comes first", "blocks": true}], "feeds": [], "is_of_files": false, "connections": ["db"], "holds": [], "seconds": 1.0, "remaining": 1.0, "event": null}','{"done": [], "origins": [{"marker": {"run": "ede1d32f-eace-4dac-8ce3-46e1470383b9", "import_name": "committed_lines #4", "part": 0}, "address": "ADDRESS", "connection": "db", "ledger": {"name": "inlade_ledger", "schema": null}, "dry_run": false}], "files": [[null]], "states": [{"result": {"name": "committed_lines", "table": "committed_line", "status": "succeeded", "read": 4, "inserted": 4, "updated": 0, "deleted": 0, "unchanged": 0, "superseded": 0, "skipped": 0, "rejected": 0, "pruned": 0, "rejects_file": null, "error": null, "started_at": "2026-12-31T07:08:15.657400+00:00", "finished_at": "2026-12-31T07:08:15.834639+00:00", "warnings": [], "reject_reasons": [], "changes": [{"action": "insert", "key": {"id": "1"}, "before": {}, "after": {"id": "1", "order_id": "1", "quantity": "5"}, "file": "lines.csv", "line": 2}, {"action": "insert", "key": {"id": "2"}, "before": {}, "after": {"id": "2", "order_id": "1", "quantity": "5"}, "file": "lines.csv", "line": 3}, {"action": "insert", "key": {"id": "3"}, "before": {}, "after": {"id": "3", "order_id": "2", "quantity": "7"}, "file": "lines.csv", "line": 4}, {"action": "insert", "key": {"id": "4"}, "before": {}, "after": {"id": "4", "order_id": "2", "quantity": "8"}, "file": "lines.csv", "line": 5}], "timings": {"reading": 0.032, "mapping": 0.004, "waiting": 0.003, "comparing": 0.065, "writing": 0.045}, "sets": []}, "change_sets": ["job-0000004/000000"], "pruning": null}], "adopted": []}',NULL);
INSERT INTO "jobs" VALUES(2,'post-load 1',5,'post-load','pending',NULL,NULL,NULL,'[]',NULL,0,0,NULL,NULL,NULL,NULL,NULL,'{"name": "post-load 1", "kind": "post-load", "group": "1", "parts": [{"name": "committed_orders", "load": null, "table": {"name": "committed_order", "schema": null}, "without": [], "is_second_pass": false, "later": [], "is_pruned_apart": false, "fault": null, "may_repeat": false, "reads": []}, {"name": "committed_lines", "load": null, "table": {"name": "committed_line", "schema": null}, "without": [], "is_second_pass": false, "later": [], "is_pruned_apart": false, "fault": null, "may_repeat": false, "reads": []}], "after": [{"job": "before", "reason": "the `before` hook comes first", "blocks": true}, {"job": "load committed_orders", "reason": "its group ends", "blocks": false}, {"job": "load committed_lines", "reason": "its group ends", "blocks": false}], "feeds": [], "is_of_files": false, "connections": ["db"], "holds": [], "seconds": 0, "remaining": 0.0, "event": null}',NULL,NULL);
INSERT INTO "jobs" VALUES(3,'plan',1,'plan','succeeded',NULL,NULL,'HOST-2019-c1052c','[]',NULL,0,0,NULL,'2026-12-31 07:08:20.288943','2026-12-31 07:08:21.752751',NULL,'null','{"name": "plan", "kind": "plan", "group": null, "parts": [], "after": [], "feeds": [], "is_of_files": false, "connections": [], "holds": [], "seconds": 0, "remaining": 0, "event": null}',NULL,NULL);
INSERT INTO "jobs" VALUES(3,'before',2,'before','succeeded',NULL,NULL,'HOST-2019-c1052c','[]',NULL,0,0,NULL,'2026-12-31 07:08:21.851879','2026-12-31 07:08:21.947507',NULL,'null','{"name": "before", "kind": "before", "group": null, "parts": [], "after": [], "feeds": [], "is_of_files": false, "connections": ["db"], "holds": [], "seconds": 0, "remaining": 2.0, "event": null}','{"done": [], "origins": [{"marker": {"run": "0ec48981-bcf6-42a6-8d47-a659ba4d1a2c", "import_name": "before of written #2", "part": 0}, "address": "ADDRESS", "connection": "db", "ledger": {"name": "inlade_ledger", "schema": null}, "dry_run": false}], "files": [], "states": [], "adopted": []}','{"imports": {}, "feeds": {}}');
INSERT INTO "jobs" VALUES(3,'load written_orders',3,'load','succeeded',NULL,NULL,'HOST-2019-c1052c','[]',NULL,0,0,NULL,'2026-12-31 07:08:22.055940','2026-12-31 07:08:22.469829',NULL,'null','{"name": "load written_orders", "kind": "load", "group": "1", "parts": [{"name": "written_orders", "load": null, "table": null, "without": [], "is_second_pass": false, "later": [], "is_pruned_apart": false, "fault": null, "may_repeat": false, "reads": []}], "after": [{"job": "before", "reason": "the `before` hook comes first", "blocks": true}], "feeds": [], "is_of_files": false, "connections": ["db"], "holds": [], "seconds": 1.0, "remaining": 2.0, "event": null}','{"done": [], "origins": [{"marker": {"run": "0ec48981-bcf6-42a6-8d47-a659ba4d1a2c", "import_name": "written_orders #3", "part": 0}, "address": "ADDRESS", "connection": "db", "ledger": {"name": "inlade_ledger", "schema": null}, "dry_run": false}], "files": [[null]], "states": [{"result": {"name": "written_orders", "table": "written_order", "status": "succeeded", "read": 2, "inserted": 2, "updated": 0, "deleted": 0, "unchanged": 0, "superseded": 0, "skipped": 0, "rejected": 0, "pruned": 0, "rejects_file": null, "error": null, "started_at": "2026-12-31T07:08:22.079063+00:00", "finished_at": "2026-12-31T07:08:22.401363+00:00", "warnings": [], "reject_reasons": [], "changes": [{"action": "insert", "key": {"id": "1"}, "before": {}, "after": {"id": "1", "code": "A"}, "file": "orders.csv", "line": 2}, {"action": "insert", "key": {"id": "2"}, "before": {}, "after": {"id": "2", "code": "B"}, "file": "orders.csv", "line": 3}], "timings": {"reading": 0.02, "mapping": 0.017, "waiting": 0.001, "comparing": 0.025, "writing": 0.038}, "sets": []}, "change_sets": ["job-0000003/000000"], "pruning": null}], "adopted": []}','{"imports": {}, "feeds": {}}');
INSERT INTO "jobs" VALUES(3,'load written_lines',4,'load','running','9aa349f357f1437691f3c1698b1e5fc5','jobs-HOST-2019-c1052c','HOST-2019-c1052c','[]',NULL,0,0,NULL,'2026-12-31 07:08:22.591370',NULL,NULL,'null','{"name": "load written_lines", "kind": "load", "group": "1", "parts": [{"name": "written_lines", "load": null, "table": null, "without": [], "is_second_pass": false, "later": [], "is_pruned_apart": false, "fault": null, "may_repeat": false, "reads": []}], "after": [{"job": "load written_orders", "reason": "the foreign key written_line(order_id) refers to written_order", "blocks": true}, {"job": "before", "reason": "the `before` hook comes first", "blocks": true}], "feeds": [], "is_of_files": false, "connections": ["db"], "holds": [], "seconds": 1.0, "remaining": 1.0, "event": null}',NULL,NULL);
INSERT INTO "jobs" VALUES(3,'post-load 1',5,'post-load','pending',NULL,NULL,NULL,'[]',NULL,0,0,NULL,NULL,NULL,NULL,NULL,'{"name": "post-load 1", "kind": "post-load", "group": "1", "parts": [{"name": "written_orders", "load": null, "table": {"name": "written_order", "schema": null}, "without": [], "is_second_pass": false, "later": [], "is_pruned_apart": false, "fault": null, "may_repeat": false, "reads": []}, {"name": "written_lines", "load": null, "table": {"name": "written_line", "schema": null}, "without": [], "is_second_pass": false, "later": [], "is_pruned_apart": false, "fault": null, "may_repeat": false, "reads": []}], "after": [{"job": "before", "reason": "the `before` hook comes first", "blocks": true}, {"job": "load written_orders", "reason": "its group ends", "blocks": false}, {"job": "load written_lines", "reason": "its group ends", "blocks": false}], "feeds": [], "is_of_files": false, "connections": ["db"], "holds": [], "seconds": 0, "remaining": 0.0, "event": null}',NULL,NULL);
INSERT INTO "jobs" VALUES(3,'set 1 of written_lines (1239b60ce826947403dfa8e1)',6,'set','succeeded',NULL,NULL,'HOST-2019-c1052c','[]',NULL,0,0,NULL,'2026-12-31 07:08:22.889590','2026-12-31 07:08:22.985437',NULL,'null','{"name": "set 1 of written_lines (1239b60ce826947403dfa8e1)", "kind": "set", "group": "1", "parts": [{"name": "written_lines", "load": null, "table": null, "without": [], "is_second_pass": false, "later": [], "is_pruned_apart": false, "fault": null, "may_repeat": false, "reads": []}], "after": [], "feeds": [], "is_of_files": false, "connections": [], "holds": [], "seconds": 0, "remaining": 1.0, "event": null}','{"name": "written_lines", "table": "written_line", "connection": "db", "number": 1, "rows": 2, "file": "1239b60ce82694742a1fdec7.arrow", "layout": {"columns": ["order_id", "quantity"], "headers": ["order_id", "quantity"], "textual": true, "delimiter": ",", "is_rejects_file": false, "key": [], "held": []}, "casting": null}','{"folder": "8cd9a8c6bf6b4102a1bfcf4536104e12", "pieces": {"files": [{"file": "0.arrow", "first_row": 0, "has_passed": true, "filled": ["order_id", "quantity"]}], "dropped_by_hooks": 0, "altered": ["_inlade_cells"]}, "skipped": 0}');
INSERT INTO "jobs" VALUES(3,'set 2 of written_lines (c03f29b8a4b182c403dfa8e1)',7,'set','succeeded',NULL,NULL,'HOST-2019-c1052c','[]',NULL,0,0,NULL,'2026-12-31 07:08:22.909563','2026-12-31 07:08:23.170654',NULL,'null','{"name": "set 2 of written_lines (c03f29b8a4b182c403dfa8e1)", "kind": "set", "group": "1", "parts": [{"name": "written_lines", "load": null, "table": null, "without": [], "is_second_pass": false, "later": [], "is_pruned_apart": false, "fault": null, "may_repeat": false, "reads": []}], "after": [], "feeds": [], "is_of_files": false, "connections": [], "holds": [], "seconds": 0, "remaining": 1.0, "event": null}','{"name": "written_lines", "table": "written_line", "connection": "db", "number": 2, "rows": 2, "file": "c03f29b8a4b182c44b69f592.arrow", "layout": {"columns": ["order_id", "quantity"], "headers": ["order_id", "quantity"], "textual": true, "delimiter": ",", "is_rejects_file": false, "key": [], "held": []}, "casting": null}','{"folder": "11c02584b7fa4fdf8febdb5071c037a8", "pieces": {"files": [{"file": "0.arrow", "first_row": 1, "has_passed": true, "filled": ["order_id", "quantity"]}], "dropped_by_hooks": 0, "altered": ["_inlade_cells"]}, "skipped": 0}');
INSERT INTO "jobs" VALUES(4,'plan',1,'plan','pending',NULL,NULL,NULL,'[]',NULL,0,0,NULL,NULL,NULL,NULL,NULL,'{"name": "plan", "kind": "plan", "group": null, "parts": [], "after": [], "feeds": [], "is_of_files": false, "connections": [], "holds": [], "seconds": 0, "remaining": 0, "event": null}',NULL,NULL);
CREATE TABLE logs (
    id INTEGER NOT NULL,
    run INTEGER NOT NULL,
    at DATETIME NOT NULL,
    level TEXT NOT NULL,
    job TEXT,
    message TEXT NOT NULL,
    PRIMARY KEY (id)
);
INSERT INTO "logs" VALUES(1,1,'2026-12-31 07:08:01.045336','info',NULL,'failed is started by USER@HOST.');
INSERT INTO "logs" VALUES(2,1,'2026-12-31 07:08:04.973855','info','plan','The job has started.');
INSERT INTO "logs" VALUES(3,1,'2026-12-31 07:08:07.356491','info','plan','The job has ended: succeeded.');
INSERT INTO "logs" VALUES(4,1,'2026-12-31 07:08:07.435509','info','before','The job has started.');
INSERT INTO "logs" VALUES(5,1,'2026-12-31 07:08:07.507185','info','before','The job has ended: succeeded.');
INSERT INTO "logs" VALUES(6,1,'2026-12-31 07:08:07.588923','info','load failed_orders','The job has started.');
INSERT INTO "logs" VALUES(7,1,'2026-12-31 07:08:07.832670','info','load failed_orders','The job has ended: succeeded.');
INSERT INTO "logs" VALUES(8,1,'2026-12-31 07:08:07.874381','info','load failed_lines','The job has started.');
INSERT INTO "logs" VALUES(9,1,'2026-12-31 07:08:07.908086','error','load failed_lines','The job has ended: failed. There is no file or folder ''FOLDER/late.csv''. Check the path.');
INSERT INTO "logs" VALUES(10,1,'2026-12-31 07:08:08.006279','info','post-load 1','The job has started.');
INSERT INTO "logs" VALUES(11,1,'2026-12-31 07:08:08.026981','info','post-load 1','The job has ended: succeeded.');
INSERT INTO "logs" VALUES(12,1,'2026-12-31 07:08:08.042860','error',NULL,'failed has ended: failed (2 read, 2 inserted).');
INSERT INTO "logs" VALUES(13,2,'2026-12-31 07:08:10.321423','info',NULL,'committed is started by USER@HOST.');
INSERT INTO "logs" VALUES(14,2,'2026-12-31 07:08:13.365197','info','plan','The job has started.');
INSERT INTO "logs" VALUES(15,2,'2026-12-31 07:08:15.038440','info','plan','The job has ended: succeeded.');
INSERT INTO "logs" VALUES(16,2,'2026-12-31 07:08:15.132283','info','before','The job has started.');
INSERT INTO "logs" VALUES(17,2,'2026-12-31 07:08:15.210898','info','before','The job has ended: succeeded.');
INSERT INTO "logs" VALUES(18,2,'2026-12-31 07:08:15.249640','info','load committed_orders','The job has started.');
INSERT INTO "logs" VALUES(19,2,'2026-12-31 07:08:15.590028','info','load committed_orders','The job has ended: succeeded.');
INSERT INTO "logs" VALUES(20,2,'2026-12-31 07:08:15.636510','info','load committed_lines','The job has started.');
INSERT INTO "logs" VALUES(21,3,'2026-12-31 07:08:17.736254','info',NULL,'written is started by USER@HOST.');
INSERT INTO "logs" VALUES(22,3,'2026-12-31 07:08:20.288943','info','plan','The job has started.');
INSERT INTO "logs" VALUES(23,3,'2026-12-31 07:08:21.752751','info','plan','The job has ended: succeeded.');
INSERT INTO "logs" VALUES(24,3,'2026-12-31 07:08:21.851879','info','before','The job has started.');
INSERT INTO "logs" VALUES(25,3,'2026-12-31 07:08:21.947507','info','before','The job has ended: succeeded.');
INSERT INTO "logs" VALUES(26,3,'2026-12-31 07:08:22.055940','info','load written_orders','The job has started.');
INSERT INTO "logs" VALUES(27,3,'2026-12-31 07:08:22.469829','info','load written_orders','The job has ended: succeeded.');
INSERT INTO "logs" VALUES(28,3,'2026-12-31 07:08:22.591370','info','load written_lines','The job has started.');
INSERT INTO "logs" VALUES(29,3,'2026-12-31 07:08:22.889590','info','set 1 of written_lines (1239b60ce826947403dfa8e1)','The job has started.');
INSERT INTO "logs" VALUES(30,3,'2026-12-31 07:08:22.909563','info','set 2 of written_lines (c03f29b8a4b182c403dfa8e1)','The job has started.');
INSERT INTO "logs" VALUES(31,3,'2026-12-31 07:08:22.985437','info','set 1 of written_lines (1239b60ce826947403dfa8e1)','The job has ended: succeeded.');
INSERT INTO "logs" VALUES(32,3,'2026-12-31 07:08:23.170654','info','set 2 of written_lines (c03f29b8a4b182c403dfa8e1)','The job has ended: succeeded.');
INSERT INTO "logs" VALUES(33,4,'2026-12-31 07:08:26.995910','info',NULL,'detached is started by USER@HOST.');
CREATE TABLE notices (
    id INTEGER NOT NULL,
    channel TEXT NOT NULL,
    attempts INTEGER NOT NULL,
    not_before DATETIME NOT NULL,
    body JSON NOT NULL,
    PRIMARY KEY (id)
);
CREATE TABLE pauses (
    "plan" TEXT NOT NULL,
    is_paused BOOLEAN NOT NULL,
    since DATETIME NOT NULL,
    changed_by TEXT,
    PRIMARY KEY ("plan")
);
CREATE TABLE plan_runs (
    run INTEGER NOT NULL,
    context INTEGER NOT NULL,
    parent INTEGER,
    is_open BOOLEAN NOT NULL,
    fingerprint TEXT NOT NULL,
    host TEXT,
    turn_at DATETIME,
    waits_for INTEGER,
    stop TEXT,
    is_wrong_usage BOOLEAN NOT NULL,
    attempts INTEGER NOT NULL,
    request JSON NOT NULL,
    PRIMARY KEY (run),
    CONSTRAINT plan_runs_run_fkey FOREIGN KEY(run) REFERENCES runs (number) ON DELETE CASCADE
);
INSERT INTO "plan_runs" VALUES(1,1,NULL,0,'FINGERPRINT','HOST-745-05c520','2026-12-31 07:08:04.801071',NULL,NULL,0,5,'{"name": "failed", "request": {"names": ["failed"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}, "turns": ["plan failed"], "threads": 4, "timeout": 86400, "retries": 2, "tells_events": false, "imports": [{"name": "failed_orders", "table": "failed_order", "status": "pending", "read": 0, "inserted": 0, "updated": 0, "deleted": 0, "unchanged": 0, "superseded": 0, "skipped": 0, "rejected": 0, "pruned": 0, "rejects_file": null, "error": null, "started_at": null, "finished_at": null, "warnings": [], "reject_reasons": [], "changes": [], "timings": {}, "sets": []}, {"name": "failed_lines", "table": "failed_line", "status": "pending", "read": 0, "inserted": 0, "updated": 0, "deleted": 0, "unchanged": 0, "superseded": 0, "skipped": 0, "rejected": 0, "pruned": 0, "rejects_file": null, "error": null, "started_at": null, "finished_at": null, "warnings": [], "reject_reasons": [], "changes": [], "timings": {}, "sets": []}], "details": {"project": "FOLDER/inlade.yaml", "alias": null, "exports": [], "request": {"names": ["failed"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}}, "children": [], "path": [], "audience": {}, "follows_always": false, "format": 1}');
INSERT INTO "plan_runs" VALUES(2,2,NULL,1,'FINGERPRINT','HOST-1504-cd59a5','2026-12-31 07:08:13.220084',NULL,NULL,0,4,'{"name": "committed", "request": {"names": ["committed"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}, "turns": ["plan committed"], "threads": 4, "timeout": 86400, "retries": 2, "tells_events": false, "imports": [{"name": "committed_orders", "table": "committed_order", "status": "pending", "read": 0, "inserted": 0, "updated": 0, "deleted": 0, "unchanged": 0, "superseded": 0, "skipped": 0, "rejected": 0, "pruned": 0, "rejects_file": null, "error": null, "started_at": null, "finished_at": null, "warnings": [], "reject_reasons": [], "changes": [], "timings": {}, "sets": []}, {"name": "committed_lines", "table": "committed_line", "status": "pending", "read": 0, "inserted": 0, "updated": 0, "deleted": 0, "unchanged": 0, "superseded": 0, "skipped": 0, "rejected": 0, "pruned": 0, "rejects_file": null, "error": null, "started_at": null, "finished_at": null, "warnings": [], "reject_reasons": [], "changes": [], "timings": {}, "sets": []}], "details": {"project": "FOLDER/inlade.yaml", "alias": null, "exports": [], "request": {"names": ["committed"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}}, "children": [], "path": [], "audience": {}, "follows_always": false, "format": 1}');
INSERT INTO "plan_runs" VALUES(3,3,NULL,1,'FINGERPRINT','HOST-2019-c1052c','2026-12-31 07:08:17.828501',NULL,NULL,0,6,'{"name": "written", "request": {"names": ["written"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}, "turns": ["plan written"], "threads": 4, "timeout": 86400, "retries": 2, "tells_events": false, "imports": [{"name": "written_orders", "table": "written_order", "status": "pending", "read": 0, "inserted": 0, "updated": 0, "deleted": 0, "unchanged": 0, "superseded": 0, "skipped": 0, "rejected": 0, "pruned": 0, "rejects_file": null, "error": null, "started_at": null, "finished_at": null, "warnings": [], "reject_reasons": [], "changes": [], "timings": {}, "sets": []}, {"name": "written_lines", "table": "written_line", "status": "pending", "read": 0, "inserted": 0, "updated": 0, "deleted": 0, "unchanged": 0, "superseded": 0, "skipped": 0, "rejected": 0, "pruned": 0, "rejects_file": null, "error": null, "started_at": null, "finished_at": null, "warnings": [], "reject_reasons": [], "changes": [], "timings": {}, "sets": []}], "details": {"project": "FOLDER/inlade.yaml", "alias": null, "exports": [], "request": {"names": ["written"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}}, "children": [], "path": [], "audience": {}, "follows_always": false, "format": 1}');
INSERT INTO "plan_runs" VALUES(4,4,NULL,1,'FINGERPRINT',NULL,NULL,NULL,NULL,0,0,'{"name": "detached", "request": {"names": ["detached"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}, "turns": ["plan detached"], "threads": 4, "timeout": 86400, "retries": 2, "tells_events": false, "imports": [{"name": "detached_orders", "table": "detached_order", "status": "pending", "read": 0, "inserted": 0, "updated": 0, "deleted": 0, "unchanged": 0, "superseded": 0, "skipped": 0, "rejected": 0, "pruned": 0, "rejects_file": null, "error": null, "started_at": null, "finished_at": null, "warnings": [], "reject_reasons": [], "changes": [], "timings": {}, "sets": []}, {"name": "detached_lines", "table": "detached_line", "status": "pending", "read": 0, "inserted": 0, "updated": 0, "deleted": 0, "unchanged": 0, "superseded": 0, "skipped": 0, "rejected": 0, "pruned": 0, "rejects_file": null, "error": null, "started_at": null, "finished_at": null, "warnings": [], "reject_reasons": [], "changes": [], "timings": {}, "sets": []}], "details": {"project": "FOLDER/inlade.yaml", "alias": null, "exports": [], "request": {"names": ["detached"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}}, "children": [], "path": [], "audience": {}, "follows_always": false, "format": 1}');
CREATE TABLE runs (
    number INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    uuid TEXT NOT NULL,
    name TEXT NOT NULL,
    kind TEXT NOT NULL,
    dry_run BOOLEAN NOT NULL,
    status TEXT NOT NULL,
    started_at DATETIME NOT NULL,
    finished_at DATETIME,
    error TEXT,
    machine TEXT,
    "trigger" TEXT DEFAULT 'manual' NOT NULL,
    started_by TEXT,
    run_as TEXT,
    due_at DATETIME,
    CONSTRAINT runs_uuid_key UNIQUE (uuid)
);
INSERT INTO "runs" VALUES(1,'44537299-752a-4847-96f0-0562ceeff408','failed','plan',0,'failed','2026-12-31 07:08:01.045336','2026-12-31 07:08:08.042860',NULL,NULL,'manual','USER@HOST',NULL,NULL);
INSERT INTO "runs" VALUES(2,'ede1d32f-eace-4dac-8ce3-46e1470383b9','committed','plan',0,'running','2026-12-31 07:08:10.321423',NULL,NULL,NULL,'manual','USER@HOST',NULL,NULL);
INSERT INTO "runs" VALUES(3,'0ec48981-bcf6-42a6-8d47-a659ba4d1a2c','written','plan',0,'running','2026-12-31 07:08:17.736254',NULL,NULL,NULL,'manual','USER@HOST',NULL,NULL);
INSERT INTO "runs" VALUES(4,'47e09c3a-15e7-41ea-9800-ba0458206377','detached','plan',0,'pending','2026-12-31 07:08:26.995910',NULL,NULL,NULL,'manual','USER@HOST',NULL,NULL);
CREATE TABLE ticks (
    schedule TEXT NOT NULL,
    done_until DATETIME NOT NULL,
    PRIMARY KEY (schedule)
);
CREATE TABLE users (
    name TEXT NOT NULL,
    roles JSON NOT NULL,
    password TEXT,
    created_at DATETIME NOT NULL,
    PRIMARY KEY (name)
);
CREATE TABLE workers (
    name TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    slots INTEGER NOT NULL,
    is_shared BOOLEAN NOT NULL,
    is_draining BOOLEAN NOT NULL,
    expires_at DATETIME NOT NULL,
    former JSON,
    PRIMARY KEY (name)
);
INSERT INTO "workers" VALUES('HOST-1504-cd59a5','FINGERPRINT',4,0,0,'2026-12-31 07:08:33.200111',NULL);
INSERT INTO "workers" VALUES('HOST-2019-c1052c','FINGERPRINT',4,0,0,'2026-12-31 07:08:32.135743',NULL);
CREATE INDEX events_run_idx ON events (run);
CREATE INDEX imports_name_idx ON imports (name, run, read, inserted, updated, deleted, unchanged, superseded, skipped, rejected, pruned);
CREATE INDEX jobs_ticket_idx ON jobs (ticket);
CREATE INDEX logs_run_idx ON logs (run, id);
CREATE INDEX plan_runs_context_idx ON plan_runs (context);
CREATE INDEX plan_runs_is_open_idx ON plan_runs (is_open);
CREATE INDEX runs_name_idx ON runs (name, number);
CREATE INDEX runs_status_idx ON runs (status, number);
CREATE INDEX runs_unfinished_idx ON runs (number) WHERE finished_at IS NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',4);
COMMIT;
