-- A new history in SQLite. `make docs` writes this file from schema.py.
CREATE TABLE alembic_version (
    version_num VARCHAR(32) NOT NULL,
    CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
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
CREATE TABLE cleaning (
    id INTEGER NOT NULL,
    since DATETIME NOT NULL,
    cleaned_at DATETIME,
    machine TEXT,
    held_until DATETIME,
    readers JSON NOT NULL,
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
CREATE TABLE dismissals (
    matter TEXT NOT NULL,
    at DATETIME NOT NULL,
    PRIMARY KEY (matter)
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
    guard TEXT,
    open_rejects BIGINT,
    PRIMARY KEY (run, position),
    CONSTRAINT imports_run_fkey FOREIGN KEY(run) REFERENCES runs (number) ON DELETE CASCADE
);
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
    workflow TEXT,
    PRIMARY KEY (run, name),
    CONSTRAINT jobs_run_fkey FOREIGN KEY(run) REFERENCES runs (number) ON DELETE CASCADE
);
CREATE TABLE logs (
    id INTEGER NOT NULL,
    run INTEGER NOT NULL,
    at DATETIME NOT NULL,
    level TEXT NOT NULL,
    job TEXT,
    message TEXT NOT NULL,
    PRIMARY KEY (id)
);
CREATE TABLE notices (
    id INTEGER NOT NULL,
    channel TEXT NOT NULL,
    attempts INTEGER NOT NULL,
    not_before DATETIME NOT NULL,
    body JSON NOT NULL,
    PRIMARY KEY (id)
);
CREATE TABLE past_arrivals (
    run INTEGER NOT NULL,
    folder TEXT NOT NULL,
    place TEXT NOT NULL,
    size BIGINT NOT NULL,
    ending TEXT NOT NULL,
    at DATETIME NOT NULL,
    PRIMARY KEY (run)
);
CREATE TABLE pauses (
    "plan" TEXT NOT NULL,
    is_paused BOOLEAN NOT NULL,
    since DATETIME NOT NULL,
    changed_by TEXT,
    renamed_from TEXT,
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
    stop TEXT,
    is_wrong_usage BOOLEAN NOT NULL,
    attempts INTEGER NOT NULL,
    request JSON NOT NULL,
    workflow TEXT,
    PRIMARY KEY (run),
    CONSTRAINT plan_runs_run_fkey FOREIGN KEY(run) REFERENCES runs (number) ON DELETE CASCADE
);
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
    alias TEXT,
    CONSTRAINT runs_uuid_key UNIQUE (uuid)
);
CREATE TABLE ticks (
    schedule TEXT NOT NULL,
    done_until DATETIME NOT NULL,
    PRIMARY KEY (schedule)
);
CREATE TABLE upload_answers (
    name TEXT NOT NULL,
    headers TEXT NOT NULL,
    answers JSON NOT NULL,
    at DATETIME NOT NULL,
    PRIMARY KEY (name, headers)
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
CREATE INDEX audit_run_idx ON audit (run);
CREATE INDEX events_run_idx ON events (run);
CREATE INDEX imports_name_idx ON imports (name, run, read, inserted, updated, deleted, unchanged, superseded, skipped, rejected, pruned);
CREATE INDEX jobs_ticket_idx ON jobs (ticket);
CREATE INDEX jobs_workflow_idx ON jobs (workflow);
CREATE INDEX logs_run_idx ON logs (run, id);
CREATE INDEX plan_runs_context_idx ON plan_runs (context);
CREATE INDEX plan_runs_is_open_idx ON plan_runs (is_open);
CREATE INDEX runs_name_idx ON runs (name, number);
CREATE INDEX runs_status_idx ON runs (status, number);
CREATE INDEX runs_unfinished_idx ON runs (number) WHERE finished_at IS NULL;
INSERT INTO alembic_version VALUES ('0008');
