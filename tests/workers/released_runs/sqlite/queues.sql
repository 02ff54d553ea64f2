BEGIN TRANSACTION;
CREATE TABLE application_versions (
    version_id TEXT NOT NULL PRIMARY KEY,
    version_name TEXT NOT NULL UNIQUE,
    version_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL);
INSERT INTO "application_versions" VALUES('24bad705-1251-4ff4-a3a0-3e1e00974e1f','1',1798700884000,1798700884000,'inlade');
CREATE TABLE dbos_migrations (version INTEGER NOT NULL PRIMARY KEY);
INSERT INTO "dbos_migrations" VALUES(142);
CREATE TABLE "durable_object_state" (
    "application_name" TEXT NOT NULL,
    "object_name" TEXT NOT NULL,
    "object_id" TEXT NOT NULL,
    "key" TEXT NOT NULL,
    "value" TEXT NOT NULL,
    "serialization" TEXT,
    "updated_at" INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY ("application_name", "object_name", "object_id", "key")
);
CREATE TABLE "external_objects" (
    "object_key" TEXT NOT NULL,
    "store_id" TEXT NOT NULL,
    "workflow_uuid" TEXT NOT NULL,
    "created_at" INTEGER NOT NULL,
    PRIMARY KEY ("store_id", "object_key")
);
CREATE TABLE notifications (
    message_uuid TEXT NOT NULL DEFAULT (hex(randomblob(16))) PRIMARY KEY,
    destination_uuid TEXT NOT NULL,
    topic TEXT,
    message TEXT NOT NULL,
    created_at_epoch_ms INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000), "serialization" TEXT DEFAULT NULL, "consumed" BOOLEAN NOT NULL DEFAULT FALSE, consumed_by_function_id INTEGER,
    FOREIGN KEY (destination_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE "operation_outputs" (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    function_name TEXT NOT NULL DEFAULT '',
    output TEXT,
    error TEXT,
    child_workflow_id TEXT,
    started_at_epoch_ms INTEGER,
    completed_at_epoch_ms INTEGER,
    serialization TEXT,
    application_name TEXT DEFAULT NULL,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY (workflow_uuid, function_id)
);
CREATE TABLE queues (
    queue_id TEXT PRIMARY KEY DEFAULT (hex(randomblob(16))),
    name TEXT NOT NULL UNIQUE,
    concurrency INTEGER,
    worker_concurrency INTEGER,
    rate_limit_max INTEGER,
    rate_limit_period_sec REAL,
    priority_enabled BOOLEAN NOT NULL DEFAULT FALSE,
    partition_queue BOOLEAN NOT NULL DEFAULT FALSE,
    polling_interval_sec REAL NOT NULL DEFAULT 1.0,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL, "partition_concurrency" INTEGER DEFAULT NULL, "partition_worker_concurrency" INTEGER DEFAULT NULL, "partition_rate_limit_max" INTEGER DEFAULT NULL, "partition_rate_limit_period_sec" REAL DEFAULT NULL);
CREATE TABLE streams (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    "offset" INTEGER NOT NULL, function_id INTEGER NOT NULL DEFAULT 0, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key, "offset"),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_events (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_events_history (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, function_id, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid)
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_input (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    inputs TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_input" VALUES('36fd10e0d9fe4fc0bdbf03b285730ad0','{"namedArgs":{},"positionalArgs":["36fd10e0d9fe4fc0bdbf03b285730ad0"]}',1798700884000);
INSERT INTO "workflow_input" VALUES('a49921c363824dea953b19360d9fe60d','{"namedArgs":{},"positionalArgs":["a49921c363824dea953b19360d9fe60d"]}',1798700887000);
INSERT INTO "workflow_input" VALUES('61fc5540b750415595c641a48b4a496b','{"namedArgs":{},"positionalArgs":["61fc5540b750415595c641a48b4a496b"]}',1798700887000);
INSERT INTO "workflow_input" VALUES('1251ee1ab10945c9b78fd6d9b3a22c49','{"namedArgs":{},"positionalArgs":["1251ee1ab10945c9b78fd6d9b3a22c49"]}',1798700887000);
INSERT INTO "workflow_input" VALUES('49f96b97d1c84f1abb56e8b14793d3b8','{"namedArgs":{},"positionalArgs":["49f96b97d1c84f1abb56e8b14793d3b8"]}',1798700887000);
INSERT INTO "workflow_input" VALUES('1a7e5d7c742848cf9a4e46f1b29b42c8','{"namedArgs":{},"positionalArgs":["1a7e5d7c742848cf9a4e46f1b29b42c8"]}',1798700893000);
INSERT INTO "workflow_input" VALUES('d7f5015fadc6402fb3b9cc3e5dbca524','{"namedArgs":{},"positionalArgs":["d7f5015fadc6402fb3b9cc3e5dbca524"]}',1798700895000);
INSERT INTO "workflow_input" VALUES('407247f081124e18b7e894e5e4ba836b','{"namedArgs":{},"positionalArgs":["407247f081124e18b7e894e5e4ba836b"]}',1798700895000);
INSERT INTO "workflow_input" VALUES('6913bc2085fe49efb728051cce974ab5','{"namedArgs":{},"positionalArgs":["6913bc2085fe49efb728051cce974ab5"]}',1798700895000);
INSERT INTO "workflow_input" VALUES('a7c602dc65e5471ea280be373cccb52f','{"namedArgs":{},"positionalArgs":["a7c602dc65e5471ea280be373cccb52f"]}',1798700897000);
INSERT INTO "workflow_input" VALUES('823eef8497044c369768ba9337512c48','{"namedArgs":{},"positionalArgs":["823eef8497044c369768ba9337512c48"]}',1798700901000);
INSERT INTO "workflow_input" VALUES('5a5759368db948c184fd843a3bafb5d9','{"namedArgs":{},"positionalArgs":["5a5759368db948c184fd843a3bafb5d9"]}',1798700902000);
INSERT INTO "workflow_input" VALUES('9aa349f357f1437691f3c1698b1e5fc5','{"namedArgs":{},"positionalArgs":["9aa349f357f1437691f3c1698b1e5fc5"]}',1798700902000);
INSERT INTO "workflow_input" VALUES('8cd9a8c6bf6b4102a1bfcf4536104e12','{"namedArgs":{},"positionalArgs":["8cd9a8c6bf6b4102a1bfcf4536104e12"]}',1798700902000);
INSERT INTO "workflow_input" VALUES('11c02584b7fa4fdf8febdb5071c037a8','{"namedArgs":{},"positionalArgs":["11c02584b7fa4fdf8febdb5071c037a8"]}',1798700902000);
CREATE TABLE workflow_output (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    output TEXT,
    error TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_output" VALUES('36fd10e0d9fe4fc0bdbf03b285730ad0','null',NULL,1798700887000);
INSERT INTO "workflow_output" VALUES('a49921c363824dea953b19360d9fe60d','null',NULL,1798700887000);
INSERT INTO "workflow_output" VALUES('61fc5540b750415595c641a48b4a496b','null',NULL,1798700887000);
INSERT INTO "workflow_output" VALUES('1251ee1ab10945c9b78fd6d9b3a22c49','null',NULL,1798700887000);
INSERT INTO "workflow_output" VALUES('49f96b97d1c84f1abb56e8b14793d3b8','null',NULL,1798700888000);
INSERT INTO "workflow_output" VALUES('1a7e5d7c742848cf9a4e46f1b29b42c8','null',NULL,1798700895000);
INSERT INTO "workflow_output" VALUES('d7f5015fadc6402fb3b9cc3e5dbca524','null',NULL,1798700895000);
INSERT INTO "workflow_output" VALUES('407247f081124e18b7e894e5e4ba836b','null',NULL,1798700895000);
INSERT INTO "workflow_output" VALUES('a7c602dc65e5471ea280be373cccb52f','null',NULL,1798700901000);
INSERT INTO "workflow_output" VALUES('823eef8497044c369768ba9337512c48','null',NULL,1798700901000);
INSERT INTO "workflow_output" VALUES('5a5759368db948c184fd843a3bafb5d9','null',NULL,1798700902000);
INSERT INTO "workflow_output" VALUES('8cd9a8c6bf6b4102a1bfcf4536104e12','null',NULL,1798700903000);
INSERT INTO "workflow_output" VALUES('11c02584b7fa4fdf8febdb5071c037a8','null',NULL,1798700903000);
CREATE TABLE workflow_schedules (
    schedule_id TEXT PRIMARY KEY,
    schedule_name TEXT NOT NULL UNIQUE,
    workflow_name TEXT NOT NULL,
    workflow_class_name TEXT,
    schedule TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'ACTIVE',
    context TEXT NOT NULL
, "last_fired_at" TEXT DEFAULT NULL, "automatic_backfill" BOOLEAN NOT NULL DEFAULT FALSE, "cron_timezone" TEXT DEFAULT NULL, "queue_name" TEXT DEFAULT NULL, "application_name" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL, "queue_partition_key" TEXT DEFAULT NULL);
CREATE TABLE workflow_status (
    workflow_uuid TEXT PRIMARY KEY,
    status TEXT,
    name TEXT,
    authenticated_user TEXT,
    assumed_role TEXT,
    authenticated_roles TEXT,
    request TEXT,
    output TEXT,
    error TEXT,
    executor_id TEXT,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    application_version TEXT,
    application_id TEXT,
    class_name TEXT DEFAULT NULL,
    config_name TEXT DEFAULT NULL,
    recovery_attempts INTEGER DEFAULT 0,
    queue_name TEXT,
    workflow_timeout_ms INTEGER,
    workflow_deadline_epoch_ms INTEGER,
    inputs TEXT,
    started_at_epoch_ms INTEGER,
    deduplication_id TEXT,
    priority INTEGER NOT NULL DEFAULT 0
, queue_partition_key TEXT, forked_from TEXT, "owner_xid" TEXT DEFAULT NULL, "parent_workflow_id" TEXT DEFAULT NULL, "serialization" TEXT DEFAULT NULL, "delay_until_epoch_ms" BIGINT DEFAULT NULL, "was_forked_from" BOOLEAN NOT NULL DEFAULT FALSE, "rate_limited" BOOLEAN NOT NULL DEFAULT FALSE, "completed_at" BIGINT, "attributes" TEXT, "schedule_name" TEXT, "debounce_deadline_epoch_ms" BIGINT DEFAULT NULL, "is_debounced" BOOLEAN NOT NULL DEFAULT FALSE, "application_name" TEXT DEFAULT NULL, "creator_xid" TEXT DEFAULT NULL, "suspend_key" TEXT DEFAULT NULL, "archive_pending" BOOLEAN DEFAULT NULL, "result_waiter_ids" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL);
INSERT INTO "workflow_status" VALUES('36fd10e0d9fe4fc0bdbf03b285730ad0','SUCCESS','attempt',NULL,NULL,NULL,NULL,NULL,NULL,'HOST-745-05c520',1798700884000,1798700887000,'1','',NULL,NULL,1,'jobs-HOST-745-05c520',NULL,NULL,NULL,1798700884000,NULL,2147483647,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798700887000,'null',NULL,NULL,0,'inlade','5e9c07a3-d593-4226-b760-cee1d3e782f9',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('a49921c363824dea953b19360d9fe60d','SUCCESS','attempt',NULL,NULL,NULL,NULL,NULL,NULL,'HOST-745-05c520',1798700887000,1798700887000,'1','',NULL,NULL,1,'jobs-HOST-745-05c520',NULL,NULL,NULL,1798700887000,NULL,2147481647,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798700887000,'null',NULL,NULL,0,'inlade','ae1fb8ea-0faa-4994-ac39-7b4bd540a09e',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('61fc5540b750415595c641a48b4a496b','SUCCESS','attempt',NULL,NULL,NULL,NULL,NULL,NULL,'HOST-745-05c520',1798700887000,1798700887000,'1','',NULL,NULL,1,'jobs-HOST-745-05c520',NULL,NULL,NULL,1798700887000,NULL,2147481647,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798700887000,'null',NULL,NULL,0,'inlade','c9621759-6c0c-4978-b1c8-32c16aa82c44',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('1251ee1ab10945c9b78fd6d9b3a22c49','SUCCESS','attempt',NULL,NULL,NULL,NULL,NULL,NULL,'HOST-745-05c520',1798700887000,1798700887000,'1','',NULL,NULL,1,'jobs-HOST-745-05c520',NULL,NULL,NULL,1798700887000,NULL,2147482647,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798700887000,'null',NULL,NULL,0,'inlade','83897b64-f55d-44fa-b438-de15d893edcd',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('49f96b97d1c84f1abb56e8b14793d3b8','SUCCESS','attempt',NULL,NULL,NULL,NULL,NULL,NULL,'HOST-745-05c520',1798700887000,1798700888000,'1','',NULL,NULL,1,'jobs-HOST-745-05c520',NULL,NULL,NULL,1798700887000,NULL,2147483647,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798700888000,'null',NULL,NULL,0,'inlade','efe55240-bb92-401c-bbea-f99e51c9b90c',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('1a7e5d7c742848cf9a4e46f1b29b42c8','SUCCESS','attempt',NULL,NULL,NULL,NULL,NULL,NULL,'HOST-1504-cd59a5',1798700893000,1798700895000,'1','',NULL,NULL,1,'jobs-HOST-1504-cd59a5',NULL,NULL,NULL,1798700893000,NULL,2147483647,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798700895000,'null',NULL,NULL,0,'inlade','d28311d9-788d-45d7-b265-51d106cc6c26',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('d7f5015fadc6402fb3b9cc3e5dbca524','SUCCESS','attempt',NULL,NULL,NULL,NULL,NULL,NULL,'HOST-1504-cd59a5',1798700895000,1798700895000,'1','',NULL,NULL,1,'jobs-HOST-1504-cd59a5',NULL,NULL,NULL,1798700895000,NULL,2147481647,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798700895000,'null',NULL,NULL,0,'inlade','3ec8a0bd-747e-46b5-9875-fa7b40be1b65',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('407247f081124e18b7e894e5e4ba836b','SUCCESS','attempt',NULL,NULL,NULL,NULL,NULL,NULL,'HOST-1504-cd59a5',1798700895000,1798700895000,'1','',NULL,NULL,1,'jobs-HOST-1504-cd59a5',NULL,NULL,NULL,1798700895000,NULL,2147481647,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798700895000,'null',NULL,NULL,0,'inlade','fc21203f-2312-46a2-855d-c2cfa2205cc9',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('6913bc2085fe49efb728051cce974ab5','PENDING','attempt',NULL,NULL,NULL,NULL,NULL,NULL,'HOST-1504-cd59a5',1798700895000,1798700895000,'1','',NULL,NULL,1,'jobs-HOST-1504-cd59a5',NULL,NULL,NULL,1798700895000,NULL,2147482647,NULL,NULL,'fc12b0b8-f0bc-4000-a533-fbe4954866ef',NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'inlade','6459d778-926c-44d1-9379-b66c0aa9248e',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('a7c602dc65e5471ea280be373cccb52f','SUCCESS','attempt',NULL,NULL,NULL,NULL,NULL,NULL,'HOST-2019-c1052c',1798700897000,1798700901000,'1','',NULL,NULL,1,'jobs-HOST-2019-c1052c',NULL,NULL,NULL,1798700900000,NULL,2147483647,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798700901000,'null',NULL,NULL,0,'inlade','c40398c7-7da7-4a5d-b4fb-b7472067570b',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('823eef8497044c369768ba9337512c48','SUCCESS','attempt',NULL,NULL,NULL,NULL,NULL,NULL,'HOST-2019-c1052c',1798700901000,1798700901000,'1','',NULL,NULL,1,'jobs-HOST-2019-c1052c',NULL,NULL,NULL,1798700901000,NULL,2147481647,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798700901000,'null',NULL,NULL,0,'inlade','1253cc29-11a9-4937-957c-139edda8071d',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('5a5759368db948c184fd843a3bafb5d9','SUCCESS','attempt',NULL,NULL,NULL,NULL,NULL,NULL,'HOST-2019-c1052c',1798700902000,1798700902000,'1','',NULL,NULL,1,'jobs-HOST-2019-c1052c',NULL,NULL,NULL,1798700902000,NULL,2147481647,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798700902000,'null',NULL,NULL,0,'inlade','e729f571-700f-4f31-84d5-2bd52b12ee21',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('9aa349f357f1437691f3c1698b1e5fc5','PENDING','attempt',NULL,NULL,NULL,NULL,NULL,NULL,'HOST-2019-c1052c',1798700902000,1798700902000,'1','',NULL,NULL,1,'jobs-HOST-2019-c1052c',NULL,NULL,NULL,1798700902000,NULL,2147482647,NULL,NULL,'f369597c-1985-4073-9d40-d04400f2641e',NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'inlade','0f77e184-d841-4b80-998d-1bd984d6ae1c',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('8cd9a8c6bf6b4102a1bfcf4536104e12','SUCCESS','attempt',NULL,NULL,NULL,NULL,NULL,NULL,'HOST-2019-c1052c',1798700902000,1798700903000,'1','',NULL,NULL,1,'sets-HOST-2019-c1052c',NULL,NULL,NULL,1798700902000,NULL,2147482647,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798700903000,'null',NULL,NULL,0,'inlade','7d7757b2-e4c2-492e-83b8-256648b1fadf',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('11c02584b7fa4fdf8febdb5071c037a8','SUCCESS','attempt',NULL,NULL,NULL,NULL,NULL,NULL,'HOST-2019-c1052c',1798700902000,1798700903000,'1','',NULL,NULL,1,'sets-HOST-2019-c1052c',NULL,NULL,NULL,1798700902000,NULL,2147482647,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798700903000,'null',NULL,NULL,0,'inlade','51bdba70-9b44-4359-a7fa-a79f936ec211',NULL,NULL,NULL,NULL,NULL);
CREATE INDEX workflow_status_created_at_index ON workflow_status (created_at);
CREATE INDEX idx_workflow_topic ON notifications (destination_uuid, topic);
CREATE INDEX "idx_workflow_status_delayed" ON "workflow_status" ("delay_until_epoch_ms") WHERE status = 'DELAYED';
CREATE INDEX "idx_workflow_status_forked_from" ON "workflow_status" ("forked_from") WHERE "forked_from" IS NOT NULL;
CREATE INDEX "idx_workflow_status_parent_workflow_id" ON "workflow_status" ("parent_workflow_id") WHERE "parent_workflow_id" IS NOT NULL;
CREATE UNIQUE INDEX "uq_workflow_status_dedup_id" ON "workflow_status" ("queue_name", "deduplication_id") WHERE "deduplication_id" IS NOT NULL;
CREATE INDEX "idx_workflow_status_pending" ON "workflow_status" ("created_at") WHERE "status" = 'PENDING';
CREATE INDEX "idx_workflow_status_failed" ON "workflow_status" ("status", "created_at") WHERE "status" IN ('ERROR', 'CANCELLED', 'MAX_RECOVERY_ATTEMPTS_EXCEEDED');
CREATE INDEX "idx_workflow_status_rate_limited" ON "workflow_status" ("queue_name", "started_at_epoch_ms") WHERE "rate_limited" = TRUE;
CREATE INDEX "idx_workflow_status_completed_at" ON "workflow_status" ("completed_at") WHERE "completed_at" IS NOT NULL;
CREATE INDEX "idx_workflow_status_started_at" ON "workflow_status" ("started_at_epoch_ms") WHERE "started_at_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_workflow_status_schedule_name" ON "workflow_status" ("schedule_name") WHERE "schedule_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_owner_version"
    ON application_versions ("application_name", "version_name")
    WHERE "application_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_unclaimed_version"
    ON application_versions ("version_name")
    WHERE "application_name" IS NULL;
CREATE INDEX idx_workflow_input_retention
    ON workflow_input (retention_timestamp);
CREATE INDEX idx_workflow_output_retention
    ON workflow_output (retention_timestamp);
CREATE INDEX idx_operation_outputs_retention
    ON operation_outputs (retention_timestamp);
CREATE INDEX "idx_workflow_status_in_flight_v2" ON "workflow_status" ("queue_name", "status", "priority", "created_at", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING');
CREATE INDEX "idx_workflow_status_partition_dequeue_v3" ON "workflow_status" ("queue_name", "status", "queue_partition_key", "priority", "created_at", "workflow_uuid", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING') AND "queue_partition_key" IS NOT NULL;
CREATE INDEX "idx_operation_outputs_completed_at_function_name_v2" ON "operation_outputs" ("completed_at_epoch_ms", "function_name", "application_name");
CREATE INDEX "idx_application_versions_timestamp" ON "application_versions" ("version_timestamp" DESC);
CREATE INDEX "idx_application_versions_owner_timestamp" ON "application_versions" ("application_name", "version_timestamp" DESC);
CREATE INDEX "idx_workflow_status_suspended" ON "workflow_status" ("delay_until_epoch_ms") WHERE "status" = 'SUSPENDED';
CREATE INDEX "idx_workflow_status_deadline_v2" ON "workflow_status" ("workflow_deadline_epoch_ms") WHERE "status" IN ('ENQUEUED', 'PENDING', 'DELAYED', 'SUSPENDED') AND "workflow_deadline_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_external_objects_store_created_at" ON "external_objects" ("store_id", "created_at");
CREATE INDEX "idx_workflow_status_archive_pending" ON "workflow_status" ("application_name", "completed_at", "workflow_uuid") WHERE "archive_pending" IS TRUE;
CREATE INDEX "idx_workflow_status_object" ON "workflow_status" ("object_name", "created_at", "application_name") WHERE "object_name" IS NOT NULL;
CREATE INDEX "idx_workflow_status_object_id" ON "workflow_status" ("object_id", "created_at", "application_name") WHERE "object_id" IS NOT NULL;
COMMIT;
