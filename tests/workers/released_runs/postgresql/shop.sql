SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA inlade;
CREATE SCHEMA inlade_dbos;
CREATE FUNCTION inlade_dbos.enqueue_workflow(workflow_name text, queue_name text, positional_args json[] DEFAULT ARRAY[]::json[], named_args json DEFAULT '{}'::json, class_name text DEFAULT NULL::text, config_name text DEFAULT NULL::text, workflow_id text DEFAULT NULL::text, app_version text DEFAULT NULL::text, timeout_ms bigint DEFAULT NULL::bigint, deadline_epoch_ms bigint DEFAULT NULL::bigint, deduplication_id text DEFAULT NULL::text, priority integer DEFAULT NULL::integer, queue_partition_key text DEFAULT NULL::text, authenticated_user text DEFAULT NULL::text, authenticated_roles text DEFAULT NULL::text, delay_until_epoch_ms bigint DEFAULT NULL::bigint, application_name text DEFAULT NULL::text, object_name text DEFAULT NULL::text, object_id text DEFAULT NULL::text) RETURNS text
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    v_workflow_id TEXT;
    v_serialized_inputs TEXT;
    v_owner_xid TEXT;
    v_recovery_attempts INT4 := 0;
    v_priority INT4;
    v_status TEXT;
BEGIN
    -- Validate required parameters
    IF workflow_name IS NULL OR workflow_name = '' THEN
        RAISE EXCEPTION 'Workflow name cannot be null or empty';
    END IF;
    IF queue_name IS NULL OR queue_name = '' THEN
        RAISE EXCEPTION 'Queue name cannot be null or empty';
    END IF;
    IF named_args IS NOT NULL AND jsonb_typeof(named_args::jsonb) != 'object' THEN
        RAISE EXCEPTION 'Named args must be a JSON object';
    END IF;
    IF workflow_id IS NOT NULL AND workflow_id = '' THEN
        RAISE EXCEPTION 'Workflow ID cannot be an empty string if provided.';
    END IF;
    IF delay_until_epoch_ms IS NOT NULL AND delay_until_epoch_ms < 0 THEN
        RAISE EXCEPTION 'delay_until_epoch_ms must be >= 0';
    END IF;
    IF (object_name IS NULL) != (object_id IS NULL) THEN
        RAISE EXCEPTION 'object_name and object_id must be given together';
    END IF;
    IF object_name = '' OR object_id = '' THEN
        RAISE EXCEPTION 'object_name and object_id cannot be empty strings';
    END IF;
    IF object_name IS NOT NULL AND (class_name IS NOT NULL OR config_name IS NOT NULL) THEN
        RAISE EXCEPTION 'object_name and object_id cannot be combined with class_name or config_name';
    END IF;
    v_workflow_id := COALESCE(workflow_id, gen_random_uuid()::TEXT);
    v_owner_xid := gen_random_uuid()::TEXT;
    v_priority := COALESCE(priority, 0);
    v_serialized_inputs := json_build_object(
        'positionalArgs', positional_args,
        'namedArgs', named_args
    )::TEXT;
    v_status := CASE WHEN delay_until_epoch_ms IS NULL THEN 'ENQUEUED' ELSE 'DELAYED' END;
    INSERT INTO "inlade_dbos".workflow_status (
        workflow_uuid, status,
        name, class_name, config_name,
        queue_name, deduplication_id, priority, queue_partition_key,
        application_version,
        recovery_attempts,
        workflow_timeout_ms, workflow_deadline_epoch_ms,
        parent_workflow_id, owner_xid, serialization,
        authenticated_user, authenticated_roles,
        delay_until_epoch_ms, application_name,
        object_name, object_id
    ) VALUES (
        v_workflow_id, v_status,
        workflow_name, class_name, config_name,
        queue_name, deduplication_id, v_priority, queue_partition_key,
        app_version,
        v_recovery_attempts,
        timeout_ms, deadline_epoch_ms,
        NULL, v_owner_xid, 'portable_json',
        authenticated_user, authenticated_roles,
        delay_until_epoch_ms, application_name,
        object_name, object_id
    )
    ON CONFLICT (workflow_uuid)
    DO UPDATE SET
        updated_at = EXCLUDED.updated_at;
    INSERT INTO "inlade_dbos".workflow_input (
        workflow_uuid, inputs
    ) VALUES (
        v_workflow_id, v_serialized_inputs
    )
    ON CONFLICT (workflow_uuid) DO NOTHING;
    RETURN v_workflow_id;
EXCEPTION
    WHEN unique_violation THEN
        RAISE EXCEPTION 'DBOS queue duplicated'
            USING DETAIL = format('Workflow %s with queue %s and deduplication ID %s already exists', v_workflow_id, queue_name, deduplication_id),
                ERRCODE = 'unique_violation';
END;
$$;
CREATE FUNCTION inlade_dbos.send_message(destination_id text, message json, topic text DEFAULT NULL::text, message_id text DEFAULT NULL::text) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    v_topic TEXT := COALESCE(topic, '__null__topic__');
    v_message_id TEXT := COALESCE(message_id, gen_random_uuid()::TEXT);
BEGIN
    INSERT INTO "inlade_dbos".notifications (
        destination_uuid, topic, message, message_uuid, serialization
    ) VALUES (
        destination_id, v_topic, message, v_message_id, 'portable_json'
    )
    ON CONFLICT (message_uuid) DO NOTHING;
    UPDATE "inlade_dbos".workflow_status
    -- Status is tested in SET, not WHERE, so the planner cannot scan idx_workflow_status_suspended.
    SET delay_until_epoch_ms = CASE WHEN status = 'SUSPENDED' THEN 0 ELSE delay_until_epoch_ms END
    WHERE workflow_uuid = destination_id
        AND suspend_key = v_topic;
EXCEPTION
    WHEN foreign_key_violation THEN
        RAISE EXCEPTION 'DBOS non-existent workflow'
            USING DETAIL = format('Destination workflow %s does not exist', destination_id),
                ERRCODE = 'foreign_key_violation';
END;
$$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE inlade.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE inlade.alerts (
    topic text NOT NULL,
    item text NOT NULL,
    message text NOT NULL,
    since timestamp with time zone NOT NULL
);
CREATE TABLE inlade.arrivals (
    folder text NOT NULL,
    name text NOT NULL,
    size bigint NOT NULL,
    run integer NOT NULL
);
CREATE TABLE inlade.audit (
    id bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    actor text NOT NULL,
    via text NOT NULL,
    address text,
    action text NOT NULL,
    subject text NOT NULL,
    run integer
);
CREATE SEQUENCE inlade.audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE inlade.audit_id_seq OWNED BY inlade.audit.id;
CREATE TABLE inlade.credentials (
    digest text NOT NULL,
    kind text NOT NULL,
    owner text,
    label text NOT NULL,
    created_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone
);
CREATE TABLE inlade.events (
    id bigint NOT NULL,
    run integer NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    status text NOT NULL,
    at timestamp with time zone NOT NULL
);
CREATE SEQUENCE inlade.events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE inlade.events_id_seq OWNED BY inlade.events.id;
CREATE TABLE inlade.guesses (
    id bigint NOT NULL,
    name text NOT NULL,
    address text NOT NULL,
    at timestamp with time zone NOT NULL
);
CREATE SEQUENCE inlade.guesses_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE inlade.guesses_id_seq OWNED BY inlade.guesses.id;
CREATE TABLE inlade.imports (
    run integer NOT NULL,
    "position" integer NOT NULL,
    name text NOT NULL,
    table_name text NOT NULL,
    status text NOT NULL,
    read bigint NOT NULL,
    inserted bigint NOT NULL,
    updated bigint NOT NULL,
    deleted bigint NOT NULL,
    unchanged bigint NOT NULL,
    superseded bigint NOT NULL,
    skipped bigint NOT NULL,
    rejected bigint NOT NULL,
    pruned bigint NOT NULL,
    rejects_file text,
    error text,
    started_at timestamp with time zone,
    finished_at timestamp with time zone,
    report json NOT NULL,
    details json NOT NULL
);
CREATE TABLE inlade.inlade_ledger (
    run text NOT NULL,
    import_name text NOT NULL,
    part integer NOT NULL,
    committed_at timestamp with time zone DEFAULT now() NOT NULL,
    watermark text,
    format integer DEFAULT 1 NOT NULL
);
CREATE TABLE inlade.jobs (
    run integer NOT NULL,
    name text NOT NULL,
    "position" integer NOT NULL,
    kind text NOT NULL,
    status text NOT NULL,
    ticket text,
    queue text,
    worker text,
    old_tickets json NOT NULL,
    stop text,
    failures integer NOT NULL,
    losses integer NOT NULL,
    not_before timestamp with time zone,
    started_at timestamp with time zone,
    finished_at timestamp with time zone,
    error text,
    progress json,
    definition json NOT NULL,
    checkpoint json,
    output json
);
CREATE TABLE inlade.logs (
    id bigint NOT NULL,
    run integer NOT NULL,
    at timestamp with time zone NOT NULL,
    level text NOT NULL,
    job text,
    message text NOT NULL
);
CREATE SEQUENCE inlade.logs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE inlade.logs_id_seq OWNED BY inlade.logs.id;
CREATE TABLE inlade.notices (
    id bigint NOT NULL,
    channel text NOT NULL,
    attempts integer NOT NULL,
    not_before timestamp with time zone NOT NULL,
    body json NOT NULL
);
CREATE SEQUENCE inlade.notices_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE inlade.notices_id_seq OWNED BY inlade.notices.id;
CREATE TABLE inlade.pauses (
    plan text NOT NULL,
    is_paused boolean NOT NULL,
    since timestamp with time zone NOT NULL,
    changed_by text
);
CREATE TABLE inlade.plan_runs (
    run integer NOT NULL,
    context integer NOT NULL,
    parent integer,
    is_open boolean NOT NULL,
    fingerprint text NOT NULL,
    host text,
    turn_at timestamp with time zone,
    waits_for integer,
    stop text,
    is_wrong_usage boolean NOT NULL,
    attempts integer NOT NULL,
    request json NOT NULL
);
CREATE TABLE inlade.runs (
    number integer NOT NULL,
    uuid text NOT NULL,
    name text NOT NULL,
    kind text NOT NULL,
    dry_run boolean NOT NULL,
    status text NOT NULL,
    started_at timestamp with time zone NOT NULL,
    finished_at timestamp with time zone,
    error text,
    machine text,
    trigger text DEFAULT 'manual'::text NOT NULL,
    started_by text,
    run_as text,
    due_at timestamp with time zone
);
CREATE SEQUENCE inlade.runs_number_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE inlade.runs_number_seq OWNED BY inlade.runs.number;
CREATE TABLE inlade.ticks (
    schedule text NOT NULL,
    done_until timestamp with time zone NOT NULL
);
CREATE TABLE inlade.users (
    name text NOT NULL,
    roles json NOT NULL,
    password text,
    created_at timestamp with time zone NOT NULL
);
CREATE TABLE inlade.workers (
    name text NOT NULL,
    fingerprint text NOT NULL,
    slots integer NOT NULL,
    is_shared boolean NOT NULL,
    is_draining boolean NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    former json
);
CREATE TABLE inlade_dbos.application_versions (
    version_id text NOT NULL,
    version_name text NOT NULL,
    version_timestamp bigint DEFAULT ((EXTRACT(epoch FROM now()) * 1000.0))::bigint NOT NULL,
    created_at bigint DEFAULT ((EXTRACT(epoch FROM now()) * 1000.0))::bigint NOT NULL,
    application_name text
);
CREATE TABLE inlade_dbos.dbos_migrations (
    version bigint NOT NULL
);
CREATE TABLE inlade_dbos.durable_object_state (
    application_name text NOT NULL,
    object_name text NOT NULL,
    object_id text NOT NULL,
    key text NOT NULL,
    value text NOT NULL,
    serialization text,
    updated_at bigint DEFAULT ((EXTRACT(epoch FROM clock_timestamp()) * 1000.0))::bigint NOT NULL
);
CREATE TABLE inlade_dbos.event_dispatch_kv (
    service_name text NOT NULL,
    workflow_fn_name text NOT NULL,
    key text NOT NULL,
    value text,
    update_seq numeric(38,0),
    update_time numeric(38,15)
);
CREATE TABLE inlade_dbos.external_objects (
    object_key text NOT NULL,
    store_id text NOT NULL,
    workflow_uuid text NOT NULL,
    created_at bigint NOT NULL
);
CREATE TABLE inlade_dbos.notifications (
    message_uuid text DEFAULT gen_random_uuid() NOT NULL,
    destination_uuid text NOT NULL,
    topic text,
    message text NOT NULL,
    created_at_epoch_ms bigint DEFAULT ((EXTRACT(epoch FROM now()) * 1000.0))::bigint NOT NULL,
    serialization text,
    consumed boolean DEFAULT false NOT NULL,
    consumed_by_function_id integer
);
CREATE TABLE inlade_dbos.operation_outputs (
    workflow_uuid text NOT NULL,
    function_id integer NOT NULL,
    function_name text DEFAULT ''::text NOT NULL,
    output text,
    error text,
    child_workflow_id text,
    started_at_epoch_ms bigint,
    completed_at_epoch_ms bigint,
    serialization text,
    application_name text,
    retention_timestamp bigint DEFAULT ((EXTRACT(epoch FROM now()) * 1000.0))::bigint NOT NULL
);
CREATE TABLE inlade_dbos.queues (
    queue_id text DEFAULT (gen_random_uuid())::text NOT NULL,
    name text NOT NULL,
    concurrency integer,
    worker_concurrency integer,
    rate_limit_max integer,
    rate_limit_period_sec double precision,
    priority_enabled boolean DEFAULT false NOT NULL,
    partition_queue boolean DEFAULT false NOT NULL,
    polling_interval_sec double precision DEFAULT 1.0 NOT NULL,
    created_at bigint DEFAULT ((EXTRACT(epoch FROM now()) * 1000.0))::bigint NOT NULL,
    updated_at bigint DEFAULT ((EXTRACT(epoch FROM now()) * 1000.0))::bigint NOT NULL,
    application_name text,
    partition_concurrency integer,
    partition_worker_concurrency integer,
    partition_rate_limit_max integer,
    partition_rate_limit_period_sec double precision
);
CREATE TABLE inlade_dbos.streams (
    workflow_uuid text NOT NULL,
    key text NOT NULL,
    value text NOT NULL,
    "offset" integer NOT NULL,
    function_id integer DEFAULT 0 NOT NULL,
    serialization text
);
CREATE TABLE inlade_dbos.workflow_events (
    workflow_uuid text NOT NULL,
    key text NOT NULL,
    value text NOT NULL,
    serialization text
);
CREATE TABLE inlade_dbos.workflow_events_history (
    workflow_uuid text NOT NULL,
    function_id integer NOT NULL,
    key text NOT NULL,
    value text NOT NULL,
    serialization text
);
CREATE TABLE inlade_dbos.workflow_input (
    workflow_uuid text NOT NULL,
    inputs text,
    retention_timestamp bigint DEFAULT ((EXTRACT(epoch FROM clock_timestamp()) * 1000.0))::bigint NOT NULL
);
CREATE TABLE inlade_dbos.workflow_output (
    workflow_uuid text NOT NULL,
    output text,
    error text,
    retention_timestamp bigint DEFAULT ((EXTRACT(epoch FROM now()) * 1000.0))::bigint NOT NULL
);
CREATE TABLE inlade_dbos.workflow_schedules (
    schedule_id text NOT NULL,
    schedule_name text NOT NULL,
    workflow_name text NOT NULL,
    workflow_class_name text,
    schedule text NOT NULL,
    status text DEFAULT 'ACTIVE'::text NOT NULL,
    context text NOT NULL,
    last_fired_at text,
    automatic_backfill boolean DEFAULT false NOT NULL,
    cron_timezone text,
    queue_name text,
    application_name text,
    object_name text,
    object_id text,
    queue_partition_key text
);
CREATE TABLE inlade_dbos.workflow_status (
    workflow_uuid text NOT NULL,
    status text,
    name text,
    authenticated_user text,
    assumed_role text,
    authenticated_roles text,
    request text,
    output text,
    error text,
    executor_id text,
    created_at bigint DEFAULT ((EXTRACT(epoch FROM clock_timestamp()) * 1000.0))::bigint NOT NULL,
    updated_at bigint DEFAULT ((EXTRACT(epoch FROM clock_timestamp()) * 1000.0))::bigint NOT NULL,
    application_version text,
    application_id text,
    class_name character varying(255) DEFAULT NULL::character varying,
    config_name character varying(255) DEFAULT NULL::character varying,
    recovery_attempts bigint DEFAULT 0,
    queue_name text,
    workflow_timeout_ms bigint,
    workflow_deadline_epoch_ms bigint,
    inputs text,
    started_at_epoch_ms bigint,
    deduplication_id text,
    priority integer DEFAULT 0 NOT NULL,
    queue_partition_key text,
    forked_from text,
    owner_xid text,
    parent_workflow_id text,
    serialization text,
    delay_until_epoch_ms bigint,
    was_forked_from boolean DEFAULT false NOT NULL,
    rate_limited boolean DEFAULT false NOT NULL,
    completed_at bigint,
    attributes jsonb,
    schedule_name text,
    debounce_deadline_epoch_ms bigint,
    is_debounced boolean DEFAULT false NOT NULL,
    application_name text,
    creator_xid text,
    suspend_key text,
    archive_pending boolean,
    result_waiter_ids text[],
    object_name text,
    object_id text
);
CREATE TABLE public.committed_line (
    id bigint NOT NULL,
    order_id integer NOT NULL,
    quantity integer NOT NULL
);
ALTER TABLE public.committed_line ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.committed_line_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.committed_order (
    id bigint NOT NULL,
    code text NOT NULL
);
ALTER TABLE public.committed_order ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.committed_order_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.detached_line (
    id bigint NOT NULL,
    order_id integer NOT NULL,
    quantity integer NOT NULL
);
ALTER TABLE public.detached_line ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.detached_line_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.detached_order (
    id bigint NOT NULL,
    code text NOT NULL
);
ALTER TABLE public.detached_order ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.detached_order_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.failed_line (
    id bigint NOT NULL,
    order_id integer NOT NULL,
    quantity integer NOT NULL
);
ALTER TABLE public.failed_line ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.failed_line_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.failed_order (
    id bigint NOT NULL,
    code text NOT NULL
);
ALTER TABLE public.failed_order ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.failed_order_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.journal (
    plan text
);
CREATE TABLE public.visit (
    code text
);
CREATE TABLE public.written_line (
    id bigint NOT NULL,
    order_id integer NOT NULL,
    quantity integer NOT NULL
);
ALTER TABLE public.written_line ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.written_line_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.written_order (
    id bigint NOT NULL,
    code text NOT NULL
);
ALTER TABLE public.written_order ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.written_order_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
ALTER TABLE ONLY inlade.audit ALTER COLUMN id SET DEFAULT nextval('inlade.audit_id_seq'::regclass);
ALTER TABLE ONLY inlade.events ALTER COLUMN id SET DEFAULT nextval('inlade.events_id_seq'::regclass);
ALTER TABLE ONLY inlade.guesses ALTER COLUMN id SET DEFAULT nextval('inlade.guesses_id_seq'::regclass);
ALTER TABLE ONLY inlade.logs ALTER COLUMN id SET DEFAULT nextval('inlade.logs_id_seq'::regclass);
ALTER TABLE ONLY inlade.notices ALTER COLUMN id SET DEFAULT nextval('inlade.notices_id_seq'::regclass);
ALTER TABLE ONLY inlade.runs ALTER COLUMN number SET DEFAULT nextval('inlade.runs_number_seq'::regclass);
INSERT INTO inlade.alembic_version VALUES ('0005');
INSERT INTO inlade.events VALUES (1, 1, 'import', 'failed_orders', 'succeeded', '2026-12-31 07:08:44.376478+00');
INSERT INTO inlade.events VALUES (2, 1, 'import', 'failed_lines', 'failed', '2026-12-31 07:08:44.664014+00');
INSERT INTO inlade.events VALUES (3, 1, 'group', '1', 'failed', '2026-12-31 07:08:44.832822+00');
INSERT INTO inlade.events VALUES (4, 1, 'run', 'failed', 'failed', '2026-12-31 07:08:44.870538+00');
INSERT INTO inlade.events VALUES (5, 2, 'import', 'committed_orders', 'succeeded', '2026-12-31 07:08:56.424097+00');
INSERT INTO inlade.events VALUES (6, 3, 'import', 'written_orders', 'succeeded', '2026-12-31 07:09:08.369652+00');
INSERT INTO inlade.events VALUES (7, 3, 'set', 'set 1 of written_lines', 'succeeded', '2026-12-31 07:09:08.939289+00');
INSERT INTO inlade.events VALUES (8, 3, 'set', 'set 2 of written_lines', 'succeeded', '2026-12-31 07:09:09.139773+00');
INSERT INTO inlade.imports VALUES (1, 0, 'failed_orders', 'failed_order', 'succeeded', 2, 2, 0, 0, 0, 0, 0, 0, 0, NULL, NULL, '2026-12-31 07:08:43.946095+00', '2026-12-31 07:08:44.321278+00', '{"warnings": [], "reject_reasons": [], "changes": [{"action": "insert", "key": {"id": "1"}, "before": {}, "after": {"id": "1", "code": "A"}, "file": "orders.csv", "line": 2}, {"action": "insert", "key": {"id": "2"}, "before": {}, "after": {"id": "2", "code": "B"}, "file": "orders.csv", "line": 3}], "timings": {"reading": 0.02, "mapping": 0.076, "waiting": 0.019, "comparing": 0.042, "writing": 0.064}, "sets": []}', '{"project": "FOLDER/inlade.yaml", "alias": null, "exports": [], "request": {"names": ["failed"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}}');
INSERT INTO inlade.imports VALUES (1, 1, 'failed_lines', 'failed_line', 'failed', 0, 0, 0, 0, 0, 0, 0, 0, 0, NULL, 'There is no file or folder ''FOLDER/late.csv''. Check the path.', NULL, NULL, '{"warnings": [], "reject_reasons": [], "changes": [], "timings": {}, "sets": []}', '{"project": "FOLDER/inlade.yaml", "alias": null, "exports": [], "request": {"names": ["failed"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}}');
INSERT INTO inlade.imports VALUES (2, 0, 'committed_orders', 'committed_order', 'succeeded', 2, 2, 0, 0, 0, 0, 0, 0, 0, NULL, NULL, '2026-12-31 07:08:56.064734+00', '2026-12-31 07:08:56.40737+00', '{"warnings": [], "reject_reasons": [], "changes": [{"action": "insert", "key": {"id": "1"}, "before": {}, "after": {"id": "1", "code": "A"}, "file": "orders.csv", "line": 2}, {"action": "insert", "key": {"id": "2"}, "before": {}, "after": {"id": "2", "code": "B"}, "file": "orders.csv", "line": 3}], "timings": {"reading": 0.037, "mapping": 0.034, "waiting": 0.011, "comparing": 0.027, "writing": 0.058}, "sets": []}', '{"project": "FOLDER/inlade.yaml", "alias": null, "exports": [], "request": {"names": ["committed"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}}');
INSERT INTO inlade.imports VALUES (2, 1, 'committed_lines', 'committed_line', 'succeeded', 4, 4, 0, 0, 0, 0, 0, 0, 0, NULL, NULL, '2026-12-31 07:08:56.671345+00', '2026-12-31 07:08:57.040947+00', '{"warnings": [], "reject_reasons": [], "changes": [{"action": "insert", "key": {"id": "1"}, "before": {}, "after": {"id": "1", "order_id": "1", "quantity": "5"}, "file": "lines.csv", "line": 2}, {"action": "insert", "key": {"id": "2"}, "before": {}, "after": {"id": "2", "order_id": "1", "quantity": "5"}, "file": "lines.csv", "line": 3}, {"action": "insert", "key": {"id": "3"}, "before": {}, "after": {"id": "3", "order_id": "2", "quantity": "7"}, "file": "lines.csv", "line": 4}, {"action": "insert", "key": {"id": "4"}, "before": {}, "after": {"id": "4", "order_id": "2", "quantity": "8"}, "file": "lines.csv", "line": 5}], "timings": {"reading": 0.036, "mapping": 0.024, "waiting": 0.011, "comparing": 0.131, "writing": 0.094}, "sets": []}', '{"project": "FOLDER/inlade.yaml", "alias": null, "exports": [], "request": {"names": ["committed"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}}');
INSERT INTO inlade.imports VALUES (3, 0, 'written_orders', 'written_order', 'succeeded', 2, 2, 0, 0, 0, 0, 0, 0, 0, NULL, NULL, '2026-12-31 07:09:08.147221+00', '2026-12-31 07:09:08.352312+00', '{"warnings": [], "reject_reasons": [], "changes": [{"action": "insert", "key": {"id": "1"}, "before": {}, "after": {"id": "1", "code": "A"}, "file": "orders.csv", "line": 2}, {"action": "insert", "key": {"id": "2"}, "before": {}, "after": {"id": "2", "code": "B"}, "file": "orders.csv", "line": 3}], "timings": {"reading": 0.028, "mapping": 0.015, "waiting": 0.005, "comparing": 0.02, "writing": 0.027}, "sets": []}', '{"project": "FOLDER/inlade.yaml", "alias": null, "exports": [], "request": {"names": ["written"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}}');
INSERT INTO inlade.imports VALUES (3, 1, 'written_lines', 'written_line', 'running', 0, 0, 0, 0, 0, 0, 0, 0, 0, NULL, NULL, '2026-12-31 07:09:08.582376+00', NULL, '{"warnings": [], "reject_reasons": [], "changes": [], "timings": {"reading": 0.046}, "sets": [{"number": 1, "rows": 2, "status": "succeeded", "worker": "HOST-4624-9c6338", "started_at": "2026-12-31T07:09:08.851326+00:00", "finished_at": "2026-12-31T07:09:08.939289+00:00"}, {"number": 2, "rows": 2, "status": "succeeded", "worker": "HOST-4624-9c6338", "started_at": "2026-12-31T07:09:08.869304+00:00", "finished_at": "2026-12-31T07:09:09.139773+00:00"}]}', '{"project": "FOLDER/inlade.yaml", "alias": null, "exports": [], "request": {"names": ["written"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}}');
INSERT INTO inlade.imports VALUES (4, 0, 'detached_orders', 'detached_order', 'pending', 0, 0, 0, 0, 0, 0, 0, 0, 0, NULL, NULL, NULL, NULL, '{"warnings": [], "reject_reasons": [], "changes": [], "timings": {}, "sets": []}', '{"project": "FOLDER/inlade.yaml", "alias": null, "exports": [], "request": {"names": ["detached"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}}');
INSERT INTO inlade.imports VALUES (4, 1, 'detached_lines', 'detached_line', 'pending', 0, 0, 0, 0, 0, 0, 0, 0, 0, NULL, NULL, NULL, NULL, '{"warnings": [], "reject_reasons": [], "changes": [], "timings": {}, "sets": []}', '{"project": "FOLDER/inlade.yaml", "alias": null, "exports": [], "request": {"names": ["detached"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}}');
INSERT INTO inlade.inlade_ledger VALUES ('d1af0d4d-2c3c-4e1d-b0af-13b96d14aff7', 'before of failed #2', 0, '2026-12-31 07:08:43.719202+00', NULL, 1);
INSERT INTO inlade.inlade_ledger VALUES ('d1af0d4d-2c3c-4e1d-b0af-13b96d14aff7', 'failed_orders #3', 0, '2026-12-31 07:08:44.161186+00', NULL, 1);
INSERT INTO inlade.inlade_ledger VALUES ('269d62a1-12b7-494c-876d-f559dda8f68d', 'before of committed #2', 0, '2026-12-31 07:08:55.733152+00', NULL, 1);
INSERT INTO inlade.inlade_ledger VALUES ('269d62a1-12b7-494c-876d-f559dda8f68d', 'committed_orders #3', 0, '2026-12-31 07:08:56.302759+00', NULL, 1);
INSERT INTO inlade.inlade_ledger VALUES ('269d62a1-12b7-494c-876d-f559dda8f68d', 'committed_lines #4', 0, '2026-12-31 07:08:56.767545+00', NULL, 1);
INSERT INTO inlade.inlade_ledger VALUES ('76ac2bd2-491a-467d-825a-36252dc6fe35', 'before of written #2', 0, '2026-12-31 07:09:07.932416+00', NULL, 1);
INSERT INTO inlade.inlade_ledger VALUES ('76ac2bd2-491a-467d-825a-36252dc6fe35', 'written_orders #3', 0, '2026-12-31 07:09:08.289451+00', NULL, 1);
INSERT INTO inlade.jobs VALUES (1, 'load failed_lines', 4, 'load', 'failed', NULL, NULL, 'HOST-3059-745c9a', '[]', NULL, 0, 0, NULL, '2026-12-31 07:08:44.505879+00', '2026-12-31 07:08:44.664014+00', 'There is no file or folder ''FOLDER/late.csv''. Check the path.', 'null', '{"name": "load failed_lines", "kind": "load", "group": "1", "parts": [{"name": "failed_lines", "load": null, "table": null, "without": [], "is_second_pass": false, "later": [], "is_pruned_apart": false, "fault": null, "may_repeat": false, "reads": []}], "after": [{"job": "load failed_orders", "reason": "the foreign key failed_line(order_id) refers to failed_order", "blocks": true}, {"job": "before", "reason": "the `before` hook comes first", "blocks": true}], "feeds": [], "is_of_files": false, "connections": ["db"], "holds": [], "seconds": 1.0, "remaining": 1.0, "event": null}', NULL, NULL);
INSERT INTO inlade.jobs VALUES (1, 'plan', 1, 'plan', 'succeeded', NULL, NULL, 'HOST-3059-745c9a', '[]', NULL, 0, 0, NULL, '2026-12-31 07:08:41.029298+00', '2026-12-31 07:08:43.455576+00', NULL, 'null', '{"name": "plan", "kind": "plan", "group": null, "parts": [], "after": [], "feeds": [], "is_of_files": false, "connections": [], "holds": [], "seconds": 0, "remaining": 0, "event": null}', NULL, NULL);
INSERT INTO inlade.jobs VALUES (1, 'before', 2, 'before', 'succeeded', NULL, NULL, 'HOST-3059-745c9a', '[]', NULL, 0, 0, NULL, '2026-12-31 07:08:43.572643+00', '2026-12-31 07:08:43.769906+00', NULL, 'null', '{"name": "before", "kind": "before", "group": null, "parts": [], "after": [], "feeds": [], "is_of_files": false, "connections": ["db"], "holds": [], "seconds": 0, "remaining": 2.0, "event": null}', '{"done": [], "origins": [{"marker": {"run": "d1af0d4d-2c3c-4e1d-b0af-13b96d14aff7", "import_name": "before of failed #2", "part": 0}, "address": "postgresql://inlade@ADDRESS/shop", "connection": "db", "ledger": {"name": "inlade_ledger", "schema": null}, "dry_run": false}], "files": [], "states": [], "adopted": []}', '{"imports": {}, "feeds": {}}');
INSERT INTO inlade.jobs VALUES (3, 'set 1 of written_lines (1239b60ce82694748ff63b93)', 6, 'set', 'succeeded', NULL, NULL, 'HOST-4624-9c6338', '[]', NULL, 0, 0, NULL, '2026-12-31 07:09:08.851326+00', '2026-12-31 07:09:08.939289+00', NULL, 'null', '{"name": "set 1 of written_lines (1239b60ce82694748ff63b93)", "kind": "set", "group": "1", "parts": [{"name": "written_lines", "load": null, "table": null, "without": [], "is_second_pass": false, "later": [], "is_pruned_apart": false, "fault": null, "may_repeat": false, "reads": []}], "after": [], "feeds": [], "is_of_files": false, "connections": [], "holds": [], "seconds": 0, "remaining": 1.0, "event": null}', '{"name": "written_lines", "table": "written_line", "connection": "db", "number": 1, "rows": 2, "file": "1239b60ce82694742a1fdec7.arrow", "layout": {"columns": ["order_id", "quantity"], "headers": ["order_id", "quantity"], "textual": true, "delimiter": ",", "is_rejects_file": false, "key": [], "held": []}, "casting": null}', '{"folder": "5014c002c370455e9313cfdd462be67d", "pieces": {"files": [{"file": "0.arrow", "first_row": 0, "has_passed": true, "filled": ["order_id", "quantity"]}], "dropped_by_hooks": 0, "altered": ["_inlade_cells"]}, "skipped": 0}');
INSERT INTO inlade.jobs VALUES (1, 'post-load 1', 5, 'post-load', 'succeeded', NULL, NULL, 'HOST-3059-745c9a', '[]', NULL, 0, 0, NULL, '2026-12-31 07:08:44.788531+00', '2026-12-31 07:08:44.832822+00', NULL, 'null', '{"name": "post-load 1", "kind": "post-load", "group": "1", "parts": [{"name": "failed_orders", "load": null, "table": {"name": "failed_order", "schema": null}, "without": [], "is_second_pass": false, "later": [], "is_pruned_apart": false, "fault": null, "may_repeat": false, "reads": []}, {"name": "failed_lines", "load": null, "table": {"name": "failed_line", "schema": null}, "without": [], "is_second_pass": false, "later": [], "is_pruned_apart": false, "fault": null, "may_repeat": false, "reads": []}], "after": [{"job": "before", "reason": "the `before` hook comes first", "blocks": true}, {"job": "load failed_orders", "reason": "its group ends", "blocks": false}, {"job": "load failed_lines", "reason": "its group ends", "blocks": false}], "feeds": [], "is_of_files": false, "connections": ["db"], "holds": [], "seconds": 0, "remaining": 0.0, "event": null}', NULL, '{"imports": {}, "feeds": {}}');
INSERT INTO inlade.jobs VALUES (1, 'load failed_orders', 3, 'load', 'succeeded', NULL, NULL, 'HOST-3059-745c9a', '[]', NULL, 0, 0, NULL, '2026-12-31 07:08:43.873805+00', '2026-12-31 07:08:44.376478+00', NULL, 'null', '{"name": "load failed_orders", "kind": "load", "group": "1", "parts": [{"name": "failed_orders", "load": null, "table": null, "without": [], "is_second_pass": false, "later": [], "is_pruned_apart": false, "fault": null, "may_repeat": false, "reads": []}], "after": [{"job": "before", "reason": "the `before` hook comes first", "blocks": true}], "feeds": [], "is_of_files": false, "connections": ["db"], "holds": [], "seconds": 1.0, "remaining": 2.0, "event": null}', '{"done": [], "origins": [{"marker": {"run": "d1af0d4d-2c3c-4e1d-b0af-13b96d14aff7", "import_name": "failed_orders #3", "part": 0}, "address": "postgresql://inlade@ADDRESS/shop", "connection": "db", "ledger": {"name": "inlade_ledger", "schema": null}, "dry_run": false}], "files": [[null]], "states": [{"result": {"name": "failed_orders", "table": "failed_order", "status": "succeeded", "read": 2, "inserted": 2, "updated": 0, "deleted": 0, "unchanged": 0, "superseded": 0, "skipped": 0, "rejected": 0, "pruned": 0, "rejects_file": null, "error": null, "started_at": "2026-12-31T07:08:43.946095+00:00", "finished_at": "2026-12-31T07:08:44.296202+00:00", "warnings": [], "reject_reasons": [], "changes": [{"action": "insert", "key": {"id": "1"}, "before": {}, "after": {"id": "1", "code": "A"}, "file": "orders.csv", "line": 2}, {"action": "insert", "key": {"id": "2"}, "before": {}, "after": {"id": "2", "code": "B"}, "file": "orders.csv", "line": 3}], "timings": {"reading": 0.02, "mapping": 0.076, "waiting": 0.019, "comparing": 0.042, "writing": 0.064}, "sets": []}, "change_sets": ["job-0000003/000000"], "pruning": null}], "adopted": []}', '{"imports": {}, "feeds": {}}');
INSERT INTO inlade.jobs VALUES (2, 'before', 2, 'before', 'succeeded', NULL, NULL, 'HOST-3974-f6c010', '[]', NULL, 0, 0, NULL, '2026-12-31 07:08:55.618229+00', '2026-12-31 07:08:55.769993+00', NULL, 'null', '{"name": "before", "kind": "before", "group": null, "parts": [], "after": [], "feeds": [], "is_of_files": false, "connections": ["db"], "holds": [], "seconds": 0, "remaining": 2.0, "event": null}', '{"done": [], "origins": [{"marker": {"run": "269d62a1-12b7-494c-876d-f559dda8f68d", "import_name": "before of committed #2", "part": 0}, "address": "postgresql://inlade@ADDRESS/shop", "connection": "db", "ledger": {"name": "inlade_ledger", "schema": null}, "dry_run": false}], "files": [], "states": [], "adopted": []}', '{"imports": {}, "feeds": {}}');
INSERT INTO inlade.jobs VALUES (2, 'post-load 1', 5, 'post-load', 'pending', NULL, NULL, NULL, '[]', NULL, 0, 0, NULL, NULL, NULL, NULL, NULL, '{"name": "post-load 1", "kind": "post-load", "group": "1", "parts": [{"name": "committed_orders", "load": null, "table": {"name": "committed_order", "schema": null}, "without": [], "is_second_pass": false, "later": [], "is_pruned_apart": false, "fault": null, "may_repeat": false, "reads": []}, {"name": "committed_lines", "load": null, "table": {"name": "committed_line", "schema": null}, "without": [], "is_second_pass": false, "later": [], "is_pruned_apart": false, "fault": null, "may_repeat": false, "reads": []}], "after": [{"job": "before", "reason": "the `before` hook comes first", "blocks": true}, {"job": "load committed_orders", "reason": "its group ends", "blocks": false}, {"job": "load committed_lines", "reason": "its group ends", "blocks": false}], "feeds": [], "is_of_files": false, "connections": ["db"], "holds": [], "seconds": 0, "remaining": 0.0, "event": null}', NULL, NULL);
INSERT INTO inlade.jobs VALUES (2, 'plan', 1, 'plan', 'succeeded', NULL, NULL, 'HOST-3974-f6c010', '[]', NULL, 0, 0, NULL, '2026-12-31 07:08:53.143509+00', '2026-12-31 07:08:55.472405+00', NULL, 'null', '{"name": "plan", "kind": "plan", "group": null, "parts": [], "after": [], "feeds": [], "is_of_files": false, "connections": [], "holds": [], "seconds": 0, "remaining": 0, "event": null}', NULL, NULL);
INSERT INTO inlade.jobs VALUES (2, 'load committed_orders', 3, 'load', 'succeeded', NULL, NULL, 'HOST-3974-f6c010', '[]', NULL, 0, 0, NULL, '2026-12-31 07:08:55.906088+00', '2026-12-31 07:08:56.424097+00', NULL, 'null', '{"name": "load committed_orders", "kind": "load", "group": "1", "parts": [{"name": "committed_orders", "load": null, "table": null, "without": [], "is_second_pass": false, "later": [], "is_pruned_apart": false, "fault": null, "may_repeat": false, "reads": []}], "after": [{"job": "before", "reason": "the `before` hook comes first", "blocks": true}], "feeds": [], "is_of_files": false, "connections": ["db"], "holds": [], "seconds": 1.0, "remaining": 2.0, "event": null}', '{"done": [], "origins": [{"marker": {"run": "269d62a1-12b7-494c-876d-f559dda8f68d", "import_name": "committed_orders #3", "part": 0}, "address": "postgresql://inlade@ADDRESS/shop", "connection": "db", "ledger": {"name": "inlade_ledger", "schema": null}, "dry_run": false}], "files": [[null]], "states": [{"result": {"name": "committed_orders", "table": "committed_order", "status": "succeeded", "read": 2, "inserted": 2, "updated": 0, "deleted": 0, "unchanged": 0, "superseded": 0, "skipped": 0, "rejected": 0, "pruned": 0, "rejects_file": null, "error": null, "started_at": "2026-12-31T07:08:56.064734+00:00", "finished_at": "2026-12-31T07:08:56.396133+00:00", "warnings": [], "reject_reasons": [], "changes": [{"action": "insert", "key": {"id": "1"}, "before": {}, "after": {"id": "1", "code": "A"}, "file": "orders.csv", "line": 2}, {"action": "insert", "key": {"id": "2"}, "before": {}, "after": {"id": "2", "code": "B"}, "file": "orders.csv", "line": 3}], "timings": {"reading": 0.037, "mapping": 0.034, "waiting": 0.011, "comparing": 0.027, "writing": 0.058}, "sets": []}, "change_sets": ["job-0000003/000000"], "pruning": null}], "adopted": []}', '{"imports": {}, "feeds": {}}');
INSERT INTO inlade.jobs VALUES (3, 'plan', 1, 'plan', 'succeeded', NULL, NULL, 'HOST-4624-9c6338', '[]', NULL, 0, 0, NULL, '2026-12-31 07:09:06.77551+00', '2026-12-31 07:09:07.761053+00', NULL, 'null', '{"name": "plan", "kind": "plan", "group": null, "parts": [], "after": [], "feeds": [], "is_of_files": false, "connections": [], "holds": [], "seconds": 0, "remaining": 0, "event": null}', NULL, NULL);
INSERT INTO inlade.jobs VALUES (3, 'post-load 1', 5, 'post-load', 'pending', NULL, NULL, NULL, '[]', NULL, 0, 0, NULL, NULL, NULL, NULL, NULL, '{"name": "post-load 1", "kind": "post-load", "group": "1", "parts": [{"name": "written_orders", "load": null, "table": {"name": "written_order", "schema": null}, "without": [], "is_second_pass": false, "later": [], "is_pruned_apart": false, "fault": null, "may_repeat": false, "reads": []}, {"name": "written_lines", "load": null, "table": {"name": "written_line", "schema": null}, "without": [], "is_second_pass": false, "later": [], "is_pruned_apart": false, "fault": null, "may_repeat": false, "reads": []}], "after": [{"job": "before", "reason": "the `before` hook comes first", "blocks": true}, {"job": "load written_orders", "reason": "its group ends", "blocks": false}, {"job": "load written_lines", "reason": "its group ends", "blocks": false}], "feeds": [], "is_of_files": false, "connections": ["db"], "holds": [], "seconds": 0, "remaining": 0.0, "event": null}', NULL, NULL);
INSERT INTO inlade.jobs VALUES (3, 'load written_lines', 4, 'load', 'running', '2dc5a335a29443299b7ba7575637e7cc', 'jobs-HOST-4624-9c6338', 'HOST-4624-9c6338', '[]', NULL, 0, 0, NULL, '2026-12-31 07:09:08.535947+00', NULL, NULL, 'null', '{"name": "load written_lines", "kind": "load", "group": "1", "parts": [{"name": "written_lines", "load": null, "table": null, "without": [], "is_second_pass": false, "later": [], "is_pruned_apart": false, "fault": null, "may_repeat": false, "reads": []}], "after": [{"job": "load written_orders", "reason": "the foreign key written_line(order_id) refers to written_order", "blocks": true}, {"job": "before", "reason": "the `before` hook comes first", "blocks": true}], "feeds": [], "is_of_files": false, "connections": ["db"], "holds": [], "seconds": 1.0, "remaining": 1.0, "event": null}', NULL, NULL);
INSERT INTO inlade.jobs VALUES (2, 'load committed_lines', 4, 'load', 'running', 'ac3a18d4080e4df6955c8b7d4b150feb', 'jobs-HOST-3974-f6c010', 'HOST-3974-f6c010', '[]', NULL, 0, 0, NULL, '2026-12-31 07:08:56.503347+00', NULL, NULL, '{"name": "committed_lines", "step": "writing", "done": 4, "total": 4}', '{"name": "load committed_lines", "kind": "load", "group": "1", "parts": [{"name": "committed_lines", "load": null, "table": null, "without": [], "is_second_pass": false, "later": [], "is_pruned_apart": false, "fault": null, "may_repeat": false, "reads": []}], "after": [{"job": "load committed_orders", "reason": "the foreign key committed_line(order_id) refers to committed_order", "blocks": true}, {"job": "before", "reason": "the `before` hook comes first", "blocks": true}], "feeds": [], "is_of_files": false, "connections": ["db"], "holds": [], "seconds": 1.0, "remaining": 1.0, "event": null}', '{"done": [], "origins": [{"marker": {"run": "269d62a1-12b7-494c-876d-f559dda8f68d", "import_name": "committed_lines #4", "part": 0}, "address": "postgresql://inlade@ADDRESS/shop", "connection": "db", "ledger": {"name": "inlade_ledger", "schema": null}, "dry_run": false}], "files": [[null]], "states": [{"result": {"name": "committed_lines", "table": "committed_line", "status": "succeeded", "read": 4, "inserted": 4, "updated": 0, "deleted": 0, "unchanged": 0, "superseded": 0, "skipped": 0, "rejected": 0, "pruned": 0, "rejects_file": null, "error": null, "started_at": "2026-12-31T07:08:56.671345+00:00", "finished_at": "2026-12-31T07:08:57.013622+00:00", "warnings": [], "reject_reasons": [], "changes": [{"action": "insert", "key": {"id": "1"}, "before": {}, "after": {"id": "1", "order_id": "1", "quantity": "5"}, "file": "lines.csv", "line": 2}, {"action": "insert", "key": {"id": "2"}, "before": {}, "after": {"id": "2", "order_id": "1", "quantity": "5"}, "file": "lines.csv", "line": 3}, {"action": "insert", "key": {"id": "3"}, "before": {}, "after": {"id": "3", "order_id": "2", "quantity": "7"}, "file": "lines.csv", "line": 4}, {"action": "insert", "key": {"id": "4"}, "before": {}, "after": {"id": "4", "order_id": "2", "quantity": "8"}, "file": "lines.csv", "line": 5}], "timings": {"reading": 0.036, "mapping": 0.024, "waiting": 0.011, "comparing": 0.131, "writing": 0.094}, "sets": []}, "change_sets": ["job-0000004/000000"], "pruning": null}], "adopted": []}', NULL);
INSERT INTO inlade.jobs VALUES (3, 'before', 2, 'before', 'succeeded', NULL, NULL, 'HOST-4624-9c6338', '[]', NULL, 0, 0, NULL, '2026-12-31 07:09:07.86646+00', '2026-12-31 07:09:07.968264+00', NULL, 'null', '{"name": "before", "kind": "before", "group": null, "parts": [], "after": [], "feeds": [], "is_of_files": false, "connections": ["db"], "holds": [], "seconds": 0, "remaining": 2.0, "event": null}', '{"done": [], "origins": [{"marker": {"run": "76ac2bd2-491a-467d-825a-36252dc6fe35", "import_name": "before of written #2", "part": 0}, "address": "postgresql://inlade@ADDRESS/shop", "connection": "db", "ledger": {"name": "inlade_ledger", "schema": null}, "dry_run": false}], "files": [], "states": [], "adopted": []}', '{"imports": {}, "feeds": {}}');
INSERT INTO inlade.jobs VALUES (3, 'load written_orders', 3, 'load', 'succeeded', NULL, NULL, 'HOST-4624-9c6338', '[]', NULL, 0, 0, NULL, '2026-12-31 07:09:08.077978+00', '2026-12-31 07:09:08.369652+00', NULL, 'null', '{"name": "load written_orders", "kind": "load", "group": "1", "parts": [{"name": "written_orders", "load": null, "table": null, "without": [], "is_second_pass": false, "later": [], "is_pruned_apart": false, "fault": null, "may_repeat": false, "reads": []}], "after": [{"job": "before", "reason": "the `before` hook comes first", "blocks": true}], "feeds": [], "is_of_files": false, "connections": ["db"], "holds": [], "seconds": 1.0, "remaining": 2.0, "event": null}', '{"done": [], "origins": [{"marker": {"run": "76ac2bd2-491a-467d-825a-36252dc6fe35", "import_name": "written_orders #3", "part": 0}, "address": "postgresql://inlade@ADDRESS/shop", "connection": "db", "ledger": {"name": "inlade_ledger", "schema": null}, "dry_run": false}], "files": [[null]], "states": [{"result": {"name": "written_orders", "table": "written_order", "status": "succeeded", "read": 2, "inserted": 2, "updated": 0, "deleted": 0, "unchanged": 0, "superseded": 0, "skipped": 0, "rejected": 0, "pruned": 0, "rejects_file": null, "error": null, "started_at": "2026-12-31T07:09:08.147221+00:00", "finished_at": "2026-12-31T07:09:08.345492+00:00", "warnings": [], "reject_reasons": [], "changes": [{"action": "insert", "key": {"id": "1"}, "before": {}, "after": {"id": "1", "code": "A"}, "file": "orders.csv", "line": 2}, {"action": "insert", "key": {"id": "2"}, "before": {}, "after": {"id": "2", "code": "B"}, "file": "orders.csv", "line": 3}], "timings": {"reading": 0.028, "mapping": 0.015, "waiting": 0.005, "comparing": 0.02, "writing": 0.027}, "sets": []}, "change_sets": ["job-0000003/000000"], "pruning": null}], "adopted": []}', '{"imports": {}, "feeds": {}}');
INSERT INTO inlade.jobs VALUES (3, 'set 2 of written_lines (c03f29b8a4b182c48ff63b93)', 7, 'set', 'succeeded', NULL, NULL, 'HOST-4624-9c6338', '[]', NULL, 0, 0, NULL, '2026-12-31 07:09:08.869304+00', '2026-12-31 07:09:09.139773+00', NULL, 'null', '{"name": "set 2 of written_lines (c03f29b8a4b182c48ff63b93)", "kind": "set", "group": "1", "parts": [{"name": "written_lines", "load": null, "table": null, "without": [], "is_second_pass": false, "later": [], "is_pruned_apart": false, "fault": null, "may_repeat": false, "reads": []}], "after": [], "feeds": [], "is_of_files": false, "connections": [], "holds": [], "seconds": 0, "remaining": 1.0, "event": null}', '{"name": "written_lines", "table": "written_line", "connection": "db", "number": 2, "rows": 2, "file": "c03f29b8a4b182c44b69f592.arrow", "layout": {"columns": ["order_id", "quantity"], "headers": ["order_id", "quantity"], "textual": true, "delimiter": ",", "is_rejects_file": false, "key": [], "held": []}, "casting": null}', '{"folder": "c31bd04b657942c98da71dd75d7f2540", "pieces": {"files": [{"file": "0.arrow", "first_row": 1, "has_passed": true, "filled": ["order_id", "quantity"]}], "dropped_by_hooks": 0, "altered": ["_inlade_cells"]}, "skipped": 0}');
INSERT INTO inlade.jobs VALUES (4, 'plan', 1, 'plan', 'pending', NULL, NULL, NULL, '[]', NULL, 0, 0, NULL, NULL, NULL, NULL, NULL, '{"name": "plan", "kind": "plan", "group": null, "parts": [], "after": [], "feeds": [], "is_of_files": false, "connections": [], "holds": [], "seconds": 0, "remaining": 0, "event": null}', NULL, NULL);
INSERT INTO inlade.logs VALUES (1, 1, '2026-12-31 07:08:33.544306+00', 'info', NULL, 'failed is started by USER@HOST.');
INSERT INTO inlade.logs VALUES (2, 1, '2026-12-31 07:08:41.029298+00', 'info', 'plan', 'The job has started.');
INSERT INTO inlade.logs VALUES (3, 1, '2026-12-31 07:08:43.455576+00', 'info', 'plan', 'The job has ended: succeeded.');
INSERT INTO inlade.logs VALUES (4, 1, '2026-12-31 07:08:43.572643+00', 'info', 'before', 'The job has started.');
INSERT INTO inlade.logs VALUES (5, 1, '2026-12-31 07:08:43.769906+00', 'info', 'before', 'The job has ended: succeeded.');
INSERT INTO inlade.logs VALUES (6, 1, '2026-12-31 07:08:43.873805+00', 'info', 'load failed_orders', 'The job has started.');
INSERT INTO inlade.logs VALUES (7, 1, '2026-12-31 07:08:44.376478+00', 'info', 'load failed_orders', 'The job has ended: succeeded.');
INSERT INTO inlade.logs VALUES (8, 1, '2026-12-31 07:08:44.505879+00', 'info', 'load failed_lines', 'The job has started.');
INSERT INTO inlade.logs VALUES (9, 1, '2026-12-31 07:08:44.664014+00', 'error', 'load failed_lines', 'The job has ended: failed. There is no file or folder ''FOLDER/late.csv''. Check the path.');
INSERT INTO inlade.logs VALUES (10, 1, '2026-12-31 07:08:44.788531+00', 'info', 'post-load 1', 'The job has started.');
INSERT INTO inlade.logs VALUES (11, 1, '2026-12-31 07:08:44.832822+00', 'info', 'post-load 1', 'The job has ended: succeeded.');
INSERT INTO inlade.logs VALUES (12, 1, '2026-12-31 07:08:44.870538+00', 'error', NULL, 'failed has ended: failed (2 read, 2 inserted).');
INSERT INTO inlade.logs VALUES (13, 2, '2026-12-31 07:08:48.007018+00', 'info', NULL, 'committed is started by USER@HOST.');
INSERT INTO inlade.logs VALUES (14, 2, '2026-12-31 07:08:53.143509+00', 'info', 'plan', 'The job has started.');
INSERT INTO inlade.logs VALUES (15, 2, '2026-12-31 07:08:55.472405+00', 'info', 'plan', 'The job has ended: succeeded.');
INSERT INTO inlade.logs VALUES (16, 2, '2026-12-31 07:08:55.618229+00', 'info', 'before', 'The job has started.');
INSERT INTO inlade.logs VALUES (17, 2, '2026-12-31 07:08:55.769993+00', 'info', 'before', 'The job has ended: succeeded.');
INSERT INTO inlade.logs VALUES (18, 2, '2026-12-31 07:08:55.906088+00', 'info', 'load committed_orders', 'The job has started.');
INSERT INTO inlade.logs VALUES (19, 2, '2026-12-31 07:08:56.424097+00', 'info', 'load committed_orders', 'The job has ended: succeeded.');
INSERT INTO inlade.logs VALUES (20, 2, '2026-12-31 07:08:56.503347+00', 'info', 'load committed_lines', 'The job has started.');
INSERT INTO inlade.logs VALUES (21, 3, '2026-12-31 07:08:59.390214+00', 'info', NULL, 'written is started by USER@HOST.');
INSERT INTO inlade.logs VALUES (22, 3, '2026-12-31 07:09:06.77551+00', 'info', 'plan', 'The job has started.');
INSERT INTO inlade.logs VALUES (23, 3, '2026-12-31 07:09:07.761053+00', 'info', 'plan', 'The job has ended: succeeded.');
INSERT INTO inlade.logs VALUES (24, 3, '2026-12-31 07:09:07.86646+00', 'info', 'before', 'The job has started.');
INSERT INTO inlade.logs VALUES (25, 3, '2026-12-31 07:09:07.968264+00', 'info', 'before', 'The job has ended: succeeded.');
INSERT INTO inlade.logs VALUES (26, 3, '2026-12-31 07:09:08.077978+00', 'info', 'load written_orders', 'The job has started.');
INSERT INTO inlade.logs VALUES (27, 3, '2026-12-31 07:09:08.369652+00', 'info', 'load written_orders', 'The job has ended: succeeded.');
INSERT INTO inlade.logs VALUES (28, 3, '2026-12-31 07:09:08.535947+00', 'info', 'load written_lines', 'The job has started.');
INSERT INTO inlade.logs VALUES (29, 3, '2026-12-31 07:09:08.851326+00', 'info', 'set 1 of written_lines (1239b60ce82694748ff63b93)', 'The job has started.');
INSERT INTO inlade.logs VALUES (30, 3, '2026-12-31 07:09:08.869304+00', 'info', 'set 2 of written_lines (c03f29b8a4b182c48ff63b93)', 'The job has started.');
INSERT INTO inlade.logs VALUES (31, 3, '2026-12-31 07:09:08.939289+00', 'info', 'set 1 of written_lines (1239b60ce82694748ff63b93)', 'The job has ended: succeeded.');
INSERT INTO inlade.logs VALUES (32, 3, '2026-12-31 07:09:09.139773+00', 'info', 'set 2 of written_lines (c03f29b8a4b182c48ff63b93)', 'The job has ended: succeeded.');
INSERT INTO inlade.logs VALUES (33, 4, '2026-12-31 07:09:12.073889+00', 'info', NULL, 'detached is started by USER@HOST.');
INSERT INTO inlade.plan_runs VALUES (1, 1, NULL, false, 'FINGERPRINT', 'HOST-3059-745c9a', '2026-12-31 07:08:40.792493+00', NULL, NULL, false, 5, '{"name": "failed", "request": {"names": ["failed"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}, "turns": ["plan failed"], "threads": 4, "timeout": 86400, "retries": 2, "tells_events": false, "imports": [{"name": "failed_orders", "table": "failed_order", "status": "pending", "read": 0, "inserted": 0, "updated": 0, "deleted": 0, "unchanged": 0, "superseded": 0, "skipped": 0, "rejected": 0, "pruned": 0, "rejects_file": null, "error": null, "started_at": null, "finished_at": null, "warnings": [], "reject_reasons": [], "changes": [], "timings": {}, "sets": []}, {"name": "failed_lines", "table": "failed_line", "status": "pending", "read": 0, "inserted": 0, "updated": 0, "deleted": 0, "unchanged": 0, "superseded": 0, "skipped": 0, "rejected": 0, "pruned": 0, "rejects_file": null, "error": null, "started_at": null, "finished_at": null, "warnings": [], "reject_reasons": [], "changes": [], "timings": {}, "sets": []}], "details": {"project": "FOLDER/inlade.yaml", "alias": null, "exports": [], "request": {"names": ["failed"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}}, "children": [], "path": [], "audience": {}, "follows_always": false, "format": 1}');
INSERT INTO inlade.plan_runs VALUES (2, 2, NULL, true, 'FINGERPRINT', 'HOST-3974-f6c010', '2026-12-31 07:08:52.932005+00', NULL, NULL, false, 4, '{"name": "committed", "request": {"names": ["committed"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}, "turns": ["plan committed"], "threads": 4, "timeout": 86400, "retries": 2, "tells_events": false, "imports": [{"name": "committed_orders", "table": "committed_order", "status": "pending", "read": 0, "inserted": 0, "updated": 0, "deleted": 0, "unchanged": 0, "superseded": 0, "skipped": 0, "rejected": 0, "pruned": 0, "rejects_file": null, "error": null, "started_at": null, "finished_at": null, "warnings": [], "reject_reasons": [], "changes": [], "timings": {}, "sets": []}, {"name": "committed_lines", "table": "committed_line", "status": "pending", "read": 0, "inserted": 0, "updated": 0, "deleted": 0, "unchanged": 0, "superseded": 0, "skipped": 0, "rejected": 0, "pruned": 0, "rejects_file": null, "error": null, "started_at": null, "finished_at": null, "warnings": [], "reject_reasons": [], "changes": [], "timings": {}, "sets": []}], "details": {"project": "FOLDER/inlade.yaml", "alias": null, "exports": [], "request": {"names": ["committed"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}}, "children": [], "path": [], "audience": {}, "follows_always": false, "format": 1}');
INSERT INTO inlade.plan_runs VALUES (4, 4, NULL, true, 'FINGERPRINT', NULL, NULL, NULL, NULL, false, 0, '{"name": "detached", "request": {"names": ["detached"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}, "turns": ["plan detached"], "threads": 4, "timeout": 86400, "retries": 2, "tells_events": false, "imports": [{"name": "detached_orders", "table": "detached_order", "status": "pending", "read": 0, "inserted": 0, "updated": 0, "deleted": 0, "unchanged": 0, "superseded": 0, "skipped": 0, "rejected": 0, "pruned": 0, "rejects_file": null, "error": null, "started_at": null, "finished_at": null, "warnings": [], "reject_reasons": [], "changes": [], "timings": {}, "sets": []}, {"name": "detached_lines", "table": "detached_line", "status": "pending", "read": 0, "inserted": 0, "updated": 0, "deleted": 0, "unchanged": 0, "superseded": 0, "skipped": 0, "rejected": 0, "pruned": 0, "rejects_file": null, "error": null, "started_at": null, "finished_at": null, "warnings": [], "reject_reasons": [], "changes": [], "timings": {}, "sets": []}], "details": {"project": "FOLDER/inlade.yaml", "alias": null, "exports": [], "request": {"names": ["detached"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}}, "children": [], "path": [], "audience": {}, "follows_always": false, "format": 1}');
INSERT INTO inlade.plan_runs VALUES (3, 3, NULL, true, 'FINGERPRINT', 'HOST-4624-9c6338', '2026-12-31 07:08:59.584334+00', NULL, NULL, false, 6, '{"name": "written", "request": {"names": ["written"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}, "turns": ["plan written"], "threads": 4, "timeout": 86400, "retries": 2, "tells_events": false, "imports": [{"name": "written_orders", "table": "written_order", "status": "pending", "read": 0, "inserted": 0, "updated": 0, "deleted": 0, "unchanged": 0, "superseded": 0, "skipped": 0, "rejected": 0, "pruned": 0, "rejects_file": null, "error": null, "started_at": null, "finished_at": null, "warnings": [], "reject_reasons": [], "changes": [], "timings": {}, "sets": []}, {"name": "written_lines", "table": "written_line", "status": "pending", "read": 0, "inserted": 0, "updated": 0, "deleted": 0, "unchanged": 0, "superseded": 0, "skipped": 0, "rejected": 0, "pruned": 0, "rejects_file": null, "error": null, "started_at": null, "finished_at": null, "warnings": [], "reject_reasons": [], "changes": [], "timings": {}, "sets": []}], "details": {"project": "FOLDER/inlade.yaml", "alias": null, "exports": [], "request": {"names": ["written"], "alias": null, "atomic": false, "files": [], "prune": true, "load": null, "version": null, "run_as": null, "schedule": null, "due_at": null, "arrival": null, "upload": null}}, "children": [], "path": [], "audience": {}, "follows_always": false, "format": 1}');
INSERT INTO inlade.runs VALUES (1, 'd1af0d4d-2c3c-4e1d-b0af-13b96d14aff7', 'failed', 'plan', false, 'failed', '2026-12-31 07:08:33.544306+00', '2026-12-31 07:08:44.870538+00', NULL, NULL, 'manual', 'USER@HOST', NULL, NULL);
INSERT INTO inlade.runs VALUES (2, '269d62a1-12b7-494c-876d-f559dda8f68d', 'committed', 'plan', false, 'running', '2026-12-31 07:08:48.007018+00', NULL, NULL, NULL, 'manual', 'USER@HOST', NULL, NULL);
INSERT INTO inlade.runs VALUES (3, '76ac2bd2-491a-467d-825a-36252dc6fe35', 'written', 'plan', false, 'running', '2026-12-31 07:08:59.390214+00', NULL, NULL, NULL, 'manual', 'USER@HOST', NULL, NULL);
INSERT INTO inlade.runs VALUES (4, '1a8319c2-913a-40ff-8471-a41ae4be3e86', 'detached', 'plan', false, 'pending', '2026-12-31 07:09:12.073889+00', NULL, NULL, NULL, 'manual', 'USER@HOST', NULL, NULL);
INSERT INTO inlade.workers VALUES ('HOST-3974-f6c010', 'FINGERPRINT', 4, false, false, '2026-12-31 07:09:11.09716+00', NULL);
INSERT INTO inlade.workers VALUES ('HOST-4624-9c6338', 'FINGERPRINT', 4, false, false, '2026-12-31 07:09:11.192984+00', NULL);
INSERT INTO inlade_dbos.application_versions VALUES ('b9998615-cfc1-469f-a79b-1f26f1a010ad', '1', 1798700920592, 1798700920592, 'inlade');
INSERT INTO inlade_dbos.dbos_migrations VALUES (142);
INSERT INTO inlade_dbos.workflow_input VALUES ('a2d71bf0135b4d99af4cb99824b97bae', '{"namedArgs":{},"positionalArgs":["a2d71bf0135b4d99af4cb99824b97bae"]}', 1798700920849);
INSERT INTO inlade_dbos.workflow_input VALUES ('870d48480b134145aa2d5bc81f49d9cd', '{"namedArgs":{},"positionalArgs":["870d48480b134145aa2d5bc81f49d9cd"]}', 1798700923503);
INSERT INTO inlade_dbos.workflow_input VALUES ('7454ba5549234d62ba1e0f61542d82fc', '{"namedArgs":{},"positionalArgs":["7454ba5549234d62ba1e0f61542d82fc"]}', 1798700923836);
INSERT INTO inlade_dbos.workflow_input VALUES ('b8e33c781e0940e4a342b200f290c302', '{"namedArgs":{},"positionalArgs":["b8e33c781e0940e4a342b200f290c302"]}', 1798700924442);
INSERT INTO inlade_dbos.workflow_input VALUES ('ee8fbc859f4e4290be87f6ed62a7d830', '{"namedArgs":{},"positionalArgs":["ee8fbc859f4e4290be87f6ed62a7d830"]}', 1798700924722);
INSERT INTO inlade_dbos.workflow_input VALUES ('20353015d6544d5a9edf0b1be82462ea', '{"namedArgs":{},"positionalArgs":["20353015d6544d5a9edf0b1be82462ea"]}', 1798700933006);
INSERT INTO inlade_dbos.workflow_input VALUES ('4a035a98903b4add9b0f6ff174e2d4b6', '{"namedArgs":{},"positionalArgs":["4a035a98903b4add9b0f6ff174e2d4b6"]}', 1798700935528);
INSERT INTO inlade_dbos.workflow_input VALUES ('4f0879955ef543d48d881aa5d545fe5d', '{"namedArgs":{},"positionalArgs":["4f0879955ef543d48d881aa5d545fe5d"]}', 1798700935820);
INSERT INTO inlade_dbos.workflow_input VALUES ('ac3a18d4080e4df6955c8b7d4b150feb', '{"namedArgs":{},"positionalArgs":["ac3a18d4080e4df6955c8b7d4b150feb"]}', 1798700936455);
INSERT INTO inlade_dbos.workflow_input VALUES ('9f1e09a774e3494383f27ba1562da7da', '{"namedArgs":{},"positionalArgs":["9f1e09a774e3494383f27ba1562da7da"]}', 1798700939669);
INSERT INTO inlade_dbos.workflow_input VALUES ('944857acfac24afaaf8c342a2f308e1e', '{"namedArgs":{},"positionalArgs":["944857acfac24afaaf8c342a2f308e1e"]}', 1798700947840);
INSERT INTO inlade_dbos.workflow_input VALUES ('5578f18420064336a123db9bda59eac6', '{"namedArgs":{},"positionalArgs":["5578f18420064336a123db9bda59eac6"]}', 1798700948043);
INSERT INTO inlade_dbos.workflow_input VALUES ('2dc5a335a29443299b7ba7575637e7cc', '{"namedArgs":{},"positionalArgs":["2dc5a335a29443299b7ba7575637e7cc"]}', 1798700948455);
INSERT INTO inlade_dbos.workflow_input VALUES ('5014c002c370455e9313cfdd462be67d', '{"namedArgs":{},"positionalArgs":["5014c002c370455e9313cfdd462be67d"]}', 1798700948748);
INSERT INTO inlade_dbos.workflow_input VALUES ('c31bd04b657942c98da71dd75d7f2540', '{"namedArgs":{},"positionalArgs":["c31bd04b657942c98da71dd75d7f2540"]}', 1798700948751);
INSERT INTO inlade_dbos.workflow_output VALUES ('a2d71bf0135b4d99af4cb99824b97bae', 'null', NULL, 1798700923473);
INSERT INTO inlade_dbos.workflow_output VALUES ('870d48480b134145aa2d5bc81f49d9cd', 'null', NULL, 1798700923778);
INSERT INTO inlade_dbos.workflow_output VALUES ('7454ba5549234d62ba1e0f61542d82fc', 'null', NULL, 1798700924421);
INSERT INTO inlade_dbos.workflow_output VALUES ('b8e33c781e0940e4a342b200f290c302', 'null', NULL, 1798700924699);
INSERT INTO inlade_dbos.workflow_output VALUES ('ee8fbc859f4e4290be87f6ed62a7d830', 'null', NULL, 1798700924845);
INSERT INTO inlade_dbos.workflow_output VALUES ('20353015d6544d5a9edf0b1be82462ea', 'null', NULL, 1798700935496);
INSERT INTO inlade_dbos.workflow_output VALUES ('4a035a98903b4add9b0f6ff174e2d4b6', 'null', NULL, 1798700935778);
INSERT INTO inlade_dbos.workflow_output VALUES ('4f0879955ef543d48d881aa5d545fe5d', 'null', NULL, 1798700936438);
INSERT INTO inlade_dbos.workflow_output VALUES ('9f1e09a774e3494383f27ba1562da7da', 'null', NULL, 1798700947771);
INSERT INTO inlade_dbos.workflow_output VALUES ('944857acfac24afaaf8c342a2f308e1e', 'null', NULL, 1798700947971);
INSERT INTO inlade_dbos.workflow_output VALUES ('5578f18420064336a123db9bda59eac6', 'null', NULL, 1798700948378);
INSERT INTO inlade_dbos.workflow_output VALUES ('5014c002c370455e9313cfdd462be67d', 'null', NULL, 1798700948943);
INSERT INTO inlade_dbos.workflow_output VALUES ('c31bd04b657942c98da71dd75d7f2540', 'null', NULL, 1798700949143);
INSERT INTO inlade_dbos.workflow_status VALUES ('a2d71bf0135b4d99af4cb99824b97bae', 'SUCCESS', 'attempt', NULL, NULL, NULL, NULL, NULL, NULL, 'HOST-3059-745c9a', 1798700920843, 1798700923473, '1', '', NULL, NULL, 1, 'jobs-HOST-3059-745c9a', NULL, NULL, NULL, 1798700920923, NULL, 2147483647, NULL, NULL, NULL, NULL, 'portable_json', NULL, false, false, 1798700923473, 'null', NULL, NULL, false, 'inlade', '9c5ac91e-53d9-4329-8c48-12dffd07c2b2', NULL, NULL, NULL, NULL, NULL);
INSERT INTO inlade_dbos.workflow_status VALUES ('870d48480b134145aa2d5bc81f49d9cd', 'SUCCESS', 'attempt', NULL, NULL, NULL, NULL, NULL, NULL, 'HOST-3059-745c9a', 1798700923503, 1798700923778, '1', '', NULL, NULL, 1, 'jobs-HOST-3059-745c9a', NULL, NULL, NULL, 1798700923522, NULL, 2147481647, NULL, NULL, NULL, NULL, 'portable_json', NULL, false, false, 1798700923778, 'null', NULL, NULL, false, 'inlade', 'ea310320-4e9b-424d-bd24-b14de5029d9a', NULL, NULL, NULL, NULL, NULL);
INSERT INTO inlade_dbos.workflow_status VALUES ('7454ba5549234d62ba1e0f61542d82fc', 'SUCCESS', 'attempt', NULL, NULL, NULL, NULL, NULL, NULL, 'HOST-3059-745c9a', 1798700923828, 1798700924421, '1', '', NULL, NULL, 1, 'jobs-HOST-3059-745c9a', NULL, NULL, NULL, 1798700923848, NULL, 2147481647, NULL, NULL, NULL, NULL, 'portable_json', NULL, false, false, 1798700924421, 'null', NULL, NULL, false, 'inlade', '28b614cb-c81d-4239-ae95-52c45f515b32', NULL, NULL, NULL, NULL, NULL);
INSERT INTO inlade_dbos.workflow_status VALUES ('b8e33c781e0940e4a342b200f290c302', 'SUCCESS', 'attempt', NULL, NULL, NULL, NULL, NULL, NULL, 'HOST-3059-745c9a', 1798700924442, 1798700924699, '1', '', NULL, NULL, 1, 'jobs-HOST-3059-745c9a', NULL, NULL, NULL, 1798700924462, NULL, 2147482647, NULL, NULL, NULL, NULL, 'portable_json', NULL, false, false, 1798700924699, 'null', NULL, NULL, false, 'inlade', '81491644-358d-4ca6-85fa-2795d421dbf3', NULL, NULL, NULL, NULL, NULL);
INSERT INTO inlade_dbos.workflow_status VALUES ('ee8fbc859f4e4290be87f6ed62a7d830', 'SUCCESS', 'attempt', NULL, NULL, NULL, NULL, NULL, NULL, 'HOST-3059-745c9a', 1798700924720, 1798700924845, '1', '', NULL, NULL, 1, 'jobs-HOST-3059-745c9a', NULL, NULL, NULL, 1798700924733, NULL, 2147483647, NULL, NULL, NULL, NULL, 'portable_json', NULL, false, false, 1798700924845, 'null', NULL, NULL, false, 'inlade', '16dfc440-a069-458c-9ec1-48d513d95a76', NULL, NULL, NULL, NULL, NULL);
INSERT INTO inlade_dbos.workflow_status VALUES ('20353015d6544d5a9edf0b1be82462ea', 'SUCCESS', 'attempt', NULL, NULL, NULL, NULL, NULL, NULL, 'HOST-3974-f6c010', 1798700933005, 1798700935496, '1', '', NULL, NULL, 1, 'jobs-HOST-3974-f6c010', NULL, NULL, NULL, 1798700933053, NULL, 2147483647, NULL, NULL, NULL, NULL, 'portable_json', NULL, false, false, 1798700935496, 'null', NULL, NULL, false, 'inlade', '63ae8f78-770f-4861-8377-b58683539e86', NULL, NULL, NULL, NULL, NULL);
INSERT INTO inlade_dbos.workflow_status VALUES ('4a035a98903b4add9b0f6ff174e2d4b6', 'SUCCESS', 'attempt', NULL, NULL, NULL, NULL, NULL, NULL, 'HOST-3974-f6c010', 1798700935524, 1798700935778, '1', '', NULL, NULL, 1, 'jobs-HOST-3974-f6c010', NULL, NULL, NULL, 1798700935549, NULL, 2147481647, NULL, NULL, NULL, NULL, 'portable_json', NULL, false, false, 1798700935778, 'null', NULL, NULL, false, 'inlade', '37845146-12b9-46ac-ac1f-e23105589e48', NULL, NULL, NULL, NULL, NULL);
INSERT INTO inlade_dbos.workflow_status VALUES ('4f0879955ef543d48d881aa5d545fe5d', 'SUCCESS', 'attempt', NULL, NULL, NULL, NULL, NULL, NULL, 'HOST-3974-f6c010', 1798700935817, 1798700936438, '1', '', NULL, NULL, 1, 'jobs-HOST-3974-f6c010', NULL, NULL, NULL, 1798700935855, NULL, 2147481647, NULL, NULL, NULL, NULL, 'portable_json', NULL, false, false, 1798700936438, 'null', NULL, NULL, false, 'inlade', '5d1df61c-b6e6-43a5-9ff0-101e5c671efd', NULL, NULL, NULL, NULL, NULL);
INSERT INTO inlade_dbos.workflow_status VALUES ('ac3a18d4080e4df6955c8b7d4b150feb', 'PENDING', 'attempt', NULL, NULL, NULL, NULL, NULL, NULL, 'HOST-3974-f6c010', 1798700936454, 1798700936466, '1', '', NULL, NULL, 1, 'jobs-HOST-3974-f6c010', NULL, NULL, NULL, 1798700936466, NULL, 2147482647, NULL, NULL, '7cc714bb-4b92-42d0-a282-2f71384961ab', NULL, 'portable_json', NULL, false, false, NULL, 'null', NULL, NULL, false, 'inlade', '5bb40cda-bae9-4619-9cd5-81e4fb2efe7d', NULL, NULL, NULL, NULL, NULL);
INSERT INTO inlade_dbos.workflow_status VALUES ('9f1e09a774e3494383f27ba1562da7da', 'SUCCESS', 'attempt', NULL, NULL, NULL, NULL, NULL, NULL, 'HOST-4624-9c6338', 1798700939664, 1798700947771, '1', '', NULL, NULL, 1, 'jobs-HOST-4624-9c6338', NULL, NULL, NULL, 1798700946667, NULL, 2147483647, NULL, NULL, NULL, NULL, 'portable_json', NULL, false, false, 1798700947771, 'null', NULL, NULL, false, 'inlade', '3b47fab0-47a3-4330-a0fc-b83454ad28d5', NULL, NULL, NULL, NULL, NULL);
INSERT INTO inlade_dbos.workflow_status VALUES ('944857acfac24afaaf8c342a2f308e1e', 'SUCCESS', 'attempt', NULL, NULL, NULL, NULL, NULL, NULL, 'HOST-4624-9c6338', 1798700947839, 1798700947971, '1', '', NULL, NULL, 1, 'jobs-HOST-4624-9c6338', NULL, NULL, NULL, 1798700947846, NULL, 2147481647, NULL, NULL, NULL, NULL, 'portable_json', NULL, false, false, 1798700947971, 'null', NULL, NULL, false, 'inlade', 'fa2d0eac-d397-4d4b-b5a9-79a15cc9941f', NULL, NULL, NULL, NULL, NULL);
INSERT INTO inlade_dbos.workflow_status VALUES ('5578f18420064336a123db9bda59eac6', 'SUCCESS', 'attempt', NULL, NULL, NULL, NULL, NULL, NULL, 'HOST-4624-9c6338', 1798700948040, 1798700948378, '1', '', NULL, NULL, 1, 'jobs-HOST-4624-9c6338', NULL, NULL, NULL, 1798700948051, NULL, 2147481647, NULL, NULL, NULL, NULL, 'portable_json', NULL, false, false, 1798700948378, 'null', NULL, NULL, false, 'inlade', '824b93d9-cc5e-4fb0-b20e-e7196a2c63bb', NULL, NULL, NULL, NULL, NULL);
INSERT INTO inlade_dbos.workflow_status VALUES ('2dc5a335a29443299b7ba7575637e7cc', 'PENDING', 'attempt', NULL, NULL, NULL, NULL, NULL, NULL, 'HOST-4624-9c6338', 1798700948455, 1798700948467, '1', '', NULL, NULL, 1, 'jobs-HOST-4624-9c6338', NULL, NULL, NULL, 1798700948467, NULL, 2147482647, NULL, NULL, '6807c792-ccc1-4326-94e2-badad387bdaf', NULL, 'portable_json', NULL, false, false, NULL, 'null', NULL, NULL, false, 'inlade', 'b5d2253e-0e14-4db3-a87d-292ea89bef8e', NULL, NULL, NULL, NULL, NULL);
INSERT INTO inlade_dbos.workflow_status VALUES ('5014c002c370455e9313cfdd462be67d', 'SUCCESS', 'attempt', NULL, NULL, NULL, NULL, NULL, NULL, 'HOST-4624-9c6338', 1798700948747, 1798700948943, '1', '', NULL, NULL, 1, 'sets-HOST-4624-9c6338', NULL, NULL, NULL, 1798700948834, NULL, 2147482647, NULL, NULL, NULL, NULL, 'portable_json', NULL, false, false, 1798700948943, 'null', NULL, NULL, false, 'inlade', '72dd4581-ffae-4251-8bc3-5aceb2b1dbfc', NULL, NULL, NULL, NULL, NULL);
INSERT INTO inlade_dbos.workflow_status VALUES ('c31bd04b657942c98da71dd75d7f2540', 'SUCCESS', 'attempt', NULL, NULL, NULL, NULL, NULL, NULL, 'HOST-4624-9c6338', 1798700948751, 1798700949143, '1', '', NULL, NULL, 1, 'sets-HOST-4624-9c6338', NULL, NULL, NULL, 1798700948834, NULL, 2147482647, NULL, NULL, NULL, NULL, 'portable_json', NULL, false, false, 1798700949143, 'null', NULL, NULL, false, 'inlade', '677953a9-6248-4cb8-a023-b89427ae5df1', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.committed_line VALUES (1, 1, 5);
INSERT INTO public.committed_line VALUES (2, 1, 5);
INSERT INTO public.committed_line VALUES (3, 2, 7);
INSERT INTO public.committed_line VALUES (4, 2, 8);
INSERT INTO public.committed_order VALUES (1, 'A');
INSERT INTO public.committed_order VALUES (2, 'B');
INSERT INTO public.failed_order VALUES (1, 'A');
INSERT INTO public.failed_order VALUES (2, 'B');
INSERT INTO public.journal VALUES ('failed');
INSERT INTO public.journal VALUES ('committed');
INSERT INTO public.journal VALUES ('written');
INSERT INTO public.written_order VALUES (1, 'A');
INSERT INTO public.written_order VALUES (2, 'B');
SELECT pg_catalog.setval('inlade.audit_id_seq', 1, false);
SELECT pg_catalog.setval('inlade.events_id_seq', 8, true);
SELECT pg_catalog.setval('inlade.guesses_id_seq', 1, false);
SELECT pg_catalog.setval('inlade.logs_id_seq', 33, true);
SELECT pg_catalog.setval('inlade.notices_id_seq', 1, false);
SELECT pg_catalog.setval('inlade.runs_number_seq', 4, true);
SELECT pg_catalog.setval('public.committed_line_id_seq', 4, true);
SELECT pg_catalog.setval('public.committed_order_id_seq', 2, true);
SELECT pg_catalog.setval('public.detached_line_id_seq', 1, false);
SELECT pg_catalog.setval('public.detached_order_id_seq', 1, false);
SELECT pg_catalog.setval('public.failed_line_id_seq', 1, false);
SELECT pg_catalog.setval('public.failed_order_id_seq', 2, true);
SELECT pg_catalog.setval('public.written_line_id_seq', 4, true);
SELECT pg_catalog.setval('public.written_order_id_seq', 2, true);
ALTER TABLE ONLY inlade.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY inlade.alerts
    ADD CONSTRAINT alerts_pkey PRIMARY KEY (topic, item);
ALTER TABLE ONLY inlade.arrivals
    ADD CONSTRAINT arrivals_pkey PRIMARY KEY (folder);
ALTER TABLE ONLY inlade.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);
ALTER TABLE ONLY inlade.credentials
    ADD CONSTRAINT credentials_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY inlade.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (id);
ALTER TABLE ONLY inlade.guesses
    ADD CONSTRAINT guesses_pkey PRIMARY KEY (id);
ALTER TABLE ONLY inlade.imports
    ADD CONSTRAINT imports_pkey PRIMARY KEY (run, "position");
ALTER TABLE ONLY inlade.inlade_ledger
    ADD CONSTRAINT inlade_ledger_pkey PRIMARY KEY (run, import_name, part);
ALTER TABLE ONLY inlade.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (run, name);
ALTER TABLE ONLY inlade.logs
    ADD CONSTRAINT logs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY inlade.notices
    ADD CONSTRAINT notices_pkey PRIMARY KEY (id);
ALTER TABLE ONLY inlade.pauses
    ADD CONSTRAINT pauses_pkey PRIMARY KEY (plan);
ALTER TABLE ONLY inlade.plan_runs
    ADD CONSTRAINT plan_runs_pkey PRIMARY KEY (run);
ALTER TABLE ONLY inlade.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (number);
ALTER TABLE ONLY inlade.runs
    ADD CONSTRAINT runs_uuid_key UNIQUE (uuid);
ALTER TABLE ONLY inlade.ticks
    ADD CONSTRAINT ticks_pkey PRIMARY KEY (schedule);
ALTER TABLE ONLY inlade.users
    ADD CONSTRAINT users_pkey PRIMARY KEY (name);
ALTER TABLE ONLY inlade.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (name);
ALTER TABLE ONLY inlade_dbos.application_versions
    ADD CONSTRAINT application_versions_pkey PRIMARY KEY (version_id);
ALTER TABLE ONLY inlade_dbos.application_versions
    ADD CONSTRAINT application_versions_version_name_key UNIQUE (version_name);
ALTER TABLE ONLY inlade_dbos.dbos_migrations
    ADD CONSTRAINT dbos_migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY inlade_dbos.durable_object_state
    ADD CONSTRAINT durable_object_state_pkey PRIMARY KEY (application_name, object_name, object_id, key);
ALTER TABLE ONLY inlade_dbos.event_dispatch_kv
    ADD CONSTRAINT event_dispatch_kv_pkey PRIMARY KEY (service_name, workflow_fn_name, key);
ALTER TABLE ONLY inlade_dbos.external_objects
    ADD CONSTRAINT external_objects_pkey PRIMARY KEY (store_id, object_key);
ALTER TABLE ONLY inlade_dbos.notifications
    ADD CONSTRAINT notifications_pkey PRIMARY KEY (message_uuid);
ALTER TABLE ONLY inlade_dbos.operation_outputs
    ADD CONSTRAINT operation_outputs_pkey PRIMARY KEY (workflow_uuid, function_id);
ALTER TABLE ONLY inlade_dbos.queues
    ADD CONSTRAINT queues_name_key UNIQUE (name);
ALTER TABLE ONLY inlade_dbos.queues
    ADD CONSTRAINT queues_pkey PRIMARY KEY (queue_id);
ALTER TABLE ONLY inlade_dbos.streams
    ADD CONSTRAINT streams_pkey PRIMARY KEY (workflow_uuid, key, "offset");
ALTER TABLE ONLY inlade_dbos.workflow_events_history
    ADD CONSTRAINT workflow_events_history_pkey PRIMARY KEY (workflow_uuid, function_id, key);
ALTER TABLE ONLY inlade_dbos.workflow_events
    ADD CONSTRAINT workflow_events_pkey PRIMARY KEY (workflow_uuid, key);
ALTER TABLE ONLY inlade_dbos.workflow_input
    ADD CONSTRAINT workflow_input_pkey PRIMARY KEY (workflow_uuid);
ALTER TABLE ONLY inlade_dbos.workflow_output
    ADD CONSTRAINT workflow_output_pkey PRIMARY KEY (workflow_uuid);
ALTER TABLE ONLY inlade_dbos.workflow_schedules
    ADD CONSTRAINT workflow_schedules_pkey PRIMARY KEY (schedule_id);
ALTER TABLE ONLY inlade_dbos.workflow_schedules
    ADD CONSTRAINT workflow_schedules_schedule_name_key UNIQUE (schedule_name);
ALTER TABLE ONLY inlade_dbos.workflow_status
    ADD CONSTRAINT workflow_status_pkey PRIMARY KEY (workflow_uuid);
ALTER TABLE ONLY public.committed_line
    ADD CONSTRAINT committed_line_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.committed_order
    ADD CONSTRAINT committed_order_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.detached_line
    ADD CONSTRAINT detached_line_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.detached_order
    ADD CONSTRAINT detached_order_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.failed_line
    ADD CONSTRAINT failed_line_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.failed_order
    ADD CONSTRAINT failed_order_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.written_line
    ADD CONSTRAINT written_line_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.written_order
    ADD CONSTRAINT written_order_pkey PRIMARY KEY (id);
CREATE INDEX events_run_idx ON inlade.events USING btree (run);
CREATE INDEX imports_name_idx ON inlade.imports USING btree (name, run, read, inserted, updated, deleted, unchanged, superseded, skipped, rejected, pruned);
CREATE INDEX jobs_ticket_idx ON inlade.jobs USING btree (ticket);
CREATE INDEX logs_run_idx ON inlade.logs USING btree (run, id);
CREATE INDEX plan_runs_context_idx ON inlade.plan_runs USING btree (context);
CREATE INDEX plan_runs_is_open_idx ON inlade.plan_runs USING btree (is_open);
CREATE INDEX runs_name_idx ON inlade.runs USING btree (name, number);
CREATE INDEX runs_status_idx ON inlade.runs USING btree (status, number);
CREATE INDEX runs_unfinished_idx ON inlade.runs USING btree (number) WHERE (finished_at IS NULL);
CREATE INDEX idx_application_versions_owner_timestamp ON inlade_dbos.application_versions USING btree (application_name, version_timestamp DESC);
CREATE INDEX idx_application_versions_timestamp ON inlade_dbos.application_versions USING btree (version_timestamp DESC);
CREATE INDEX idx_external_objects_store_created_at ON inlade_dbos.external_objects USING btree (store_id, created_at);
CREATE INDEX idx_operation_outputs_completed_at_function_name_v2 ON inlade_dbos.operation_outputs USING btree (completed_at_epoch_ms, function_name) INCLUDE (application_name);
CREATE INDEX idx_operation_outputs_retention ON inlade_dbos.operation_outputs USING btree (retention_timestamp);
CREATE INDEX idx_workflow_input_retention ON inlade_dbos.workflow_input USING btree (retention_timestamp);
CREATE INDEX idx_workflow_output_retention ON inlade_dbos.workflow_output USING btree (retention_timestamp);
CREATE INDEX idx_workflow_status_archive_pending ON inlade_dbos.workflow_status USING btree (application_name, completed_at, workflow_uuid) WHERE (archive_pending IS TRUE);
CREATE INDEX idx_workflow_status_attributes ON inlade_dbos.workflow_status USING gin (attributes) WHERE (attributes IS NOT NULL);
CREATE INDEX idx_workflow_status_completed_at ON inlade_dbos.workflow_status USING btree (completed_at) WHERE (completed_at IS NOT NULL);
CREATE INDEX idx_workflow_status_deadline_v2 ON inlade_dbos.workflow_status USING btree (workflow_deadline_epoch_ms) WHERE ((status = ANY (ARRAY['ENQUEUED'::text, 'PENDING'::text, 'DELAYED'::text, 'SUSPENDED'::text])) AND (workflow_deadline_epoch_ms IS NOT NULL));
CREATE INDEX idx_workflow_status_delayed ON inlade_dbos.workflow_status USING btree (delay_until_epoch_ms) WHERE (status = 'DELAYED'::text);
CREATE INDEX idx_workflow_status_failed ON inlade_dbos.workflow_status USING btree (status, created_at) WHERE (status = ANY (ARRAY['ERROR'::text, 'CANCELLED'::text, 'MAX_RECOVERY_ATTEMPTS_EXCEEDED'::text]));
CREATE INDEX idx_workflow_status_forked_from ON inlade_dbos.workflow_status USING btree (forked_from) WHERE (forked_from IS NOT NULL);
CREATE INDEX idx_workflow_status_in_flight_v2 ON inlade_dbos.workflow_status USING btree (queue_name, status, priority, created_at) INCLUDE (application_name) WHERE (status = ANY (ARRAY['ENQUEUED'::text, 'PENDING'::text]));
CREATE INDEX idx_workflow_status_object ON inlade_dbos.workflow_status USING btree (object_name, created_at) INCLUDE (application_name) WHERE (object_name IS NOT NULL);
CREATE INDEX idx_workflow_status_object_id ON inlade_dbos.workflow_status USING btree (object_id, created_at) INCLUDE (application_name) WHERE (object_id IS NOT NULL);
CREATE INDEX idx_workflow_status_parent_workflow_id ON inlade_dbos.workflow_status USING btree (parent_workflow_id) WHERE (parent_workflow_id IS NOT NULL);
CREATE INDEX idx_workflow_status_partition_dequeue_v3 ON inlade_dbos.workflow_status USING btree (queue_name, status, queue_partition_key, priority, created_at, workflow_uuid) INCLUDE (application_name) WHERE ((status = ANY (ARRAY['ENQUEUED'::text, 'PENDING'::text])) AND (queue_partition_key IS NOT NULL));
CREATE INDEX idx_workflow_status_pending ON inlade_dbos.workflow_status USING btree (created_at) WHERE (status = 'PENDING'::text);
CREATE INDEX idx_workflow_status_rate_limited ON inlade_dbos.workflow_status USING btree (queue_name, started_at_epoch_ms) WHERE (rate_limited = true);
CREATE INDEX idx_workflow_status_schedule_name ON inlade_dbos.workflow_status USING btree (schedule_name) WHERE (schedule_name IS NOT NULL);
CREATE INDEX idx_workflow_status_started_at ON inlade_dbos.workflow_status USING btree (started_at_epoch_ms) WHERE (started_at_epoch_ms IS NOT NULL);
CREATE INDEX idx_workflow_status_suspended ON inlade_dbos.workflow_status USING btree (delay_until_epoch_ms) WHERE (status = 'SUSPENDED'::text);
CREATE INDEX idx_workflow_topic ON inlade_dbos.notifications USING btree (destination_uuid, topic);
CREATE UNIQUE INDEX uq_application_versions_owner_version ON inlade_dbos.application_versions USING btree (application_name, version_name) WHERE (application_name IS NOT NULL);
CREATE UNIQUE INDEX uq_application_versions_unclaimed_version ON inlade_dbos.application_versions USING btree (version_name) WHERE (application_name IS NULL);
CREATE UNIQUE INDEX uq_workflow_status_dedup_id ON inlade_dbos.workflow_status USING btree (queue_name, deduplication_id) WHERE (deduplication_id IS NOT NULL);
CREATE INDEX workflow_status_created_at_index ON inlade_dbos.workflow_status USING btree (created_at);
ALTER TABLE ONLY inlade.events
    ADD CONSTRAINT events_run_fkey FOREIGN KEY (run) REFERENCES inlade.runs(number) ON DELETE CASCADE;
ALTER TABLE ONLY inlade.imports
    ADD CONSTRAINT imports_run_fkey FOREIGN KEY (run) REFERENCES inlade.runs(number) ON DELETE CASCADE;
ALTER TABLE ONLY inlade.jobs
    ADD CONSTRAINT jobs_run_fkey FOREIGN KEY (run) REFERENCES inlade.runs(number) ON DELETE CASCADE;
ALTER TABLE ONLY inlade.plan_runs
    ADD CONSTRAINT plan_runs_run_fkey FOREIGN KEY (run) REFERENCES inlade.runs(number) ON DELETE CASCADE;
ALTER TABLE ONLY inlade_dbos.notifications
    ADD CONSTRAINT notifications_destination_uuid_fkey FOREIGN KEY (destination_uuid) REFERENCES inlade_dbos.workflow_status(workflow_uuid) ON UPDATE CASCADE ON DELETE CASCADE;
ALTER TABLE ONLY inlade_dbos.streams
    ADD CONSTRAINT streams_workflow_uuid_fkey FOREIGN KEY (workflow_uuid) REFERENCES inlade_dbos.workflow_status(workflow_uuid) ON UPDATE CASCADE ON DELETE CASCADE;
ALTER TABLE ONLY inlade_dbos.workflow_events_history
    ADD CONSTRAINT workflow_events_history_workflow_uuid_fkey FOREIGN KEY (workflow_uuid) REFERENCES inlade_dbos.workflow_status(workflow_uuid) ON UPDATE CASCADE ON DELETE CASCADE;
ALTER TABLE ONLY inlade_dbos.workflow_events
    ADD CONSTRAINT workflow_events_workflow_uuid_fkey FOREIGN KEY (workflow_uuid) REFERENCES inlade_dbos.workflow_status(workflow_uuid) ON UPDATE CASCADE ON DELETE CASCADE;
ALTER TABLE ONLY public.committed_line
    ADD CONSTRAINT committed_line_order_id_fkey FOREIGN KEY (order_id) REFERENCES public.committed_order(id);
ALTER TABLE ONLY public.detached_line
    ADD CONSTRAINT detached_line_order_id_fkey FOREIGN KEY (order_id) REFERENCES public.detached_order(id);
ALTER TABLE ONLY public.failed_line
    ADD CONSTRAINT failed_line_order_id_fkey FOREIGN KEY (order_id) REFERENCES public.failed_order(id);
ALTER TABLE ONLY public.written_line
    ADD CONSTRAINT written_line_order_id_fkey FOREIGN KEY (order_id) REFERENCES public.written_order(id);
