-- Times are milliseconds since 1970, by the database's clock.

CREATE TABLE aist_journal (version BIGINT NOT NULL);
INSERT INTO aist_journal (version) VALUES (0);

-- One row for each task. A typed run that asks again has several, with one key.
CREATE TABLE aist_journal_runs (
    id TEXT PRIMARY KEY,
    account TEXT NOT NULL,
    run_key TEXT,
    turn BIGINT NOT NULL,
    request_digest TEXT,
    task_uuid TEXT,
    state TEXT NOT NULL,
    owner TEXT,
    epoch BIGINT NOT NULL,
    takeover_ms BIGINT NOT NULL,
    owned_until BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    -- While this is null, the run holds a slot.
    ended_at BIGINT,
    task TEXT,
    failure TEXT,
    was_canceled BIGINT NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX aist_journal_runs_by_key ON aist_journal_runs (account, run_key, turn);
CREATE INDEX aist_journal_runs_by_task ON aist_journal_runs (account, task_uuid);
CREATE INDEX aist_journal_runs_by_end ON aist_journal_runs (account, ended_at);
CREATE INDEX aist_journal_runs_by_age ON aist_journal_runs (account, created_at, id);

CREATE TABLE aist_journal_calls (
    run_id TEXT NOT NULL REFERENCES aist_journal_runs (id) ON DELETE CASCADE,
    round BIGINT NOT NULL,
    place BIGINT NOT NULL,
    tool_call TEXT NOT NULL,
    has_started BIGINT NOT NULL DEFAULT 0,
    output TEXT,
    PRIMARY KEY (run_id, round, place)
);

-- The queue for slots: one row for each client that has runs waiting.
CREATE TABLE aist_journal_waiters (
    id TEXT PRIMARY KEY,
    account TEXT NOT NULL,
    since BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE aist_journal_deferred (
    id TEXT PRIMARY KEY,
    account TEXT NOT NULL,
    state TEXT NOT NULL,
    -- The call, and what is known of it, as JSON.
    details TEXT NOT NULL,
    output TEXT,
    owner TEXT,
    epoch BIGINT NOT NULL DEFAULT 0,
    takeover_ms BIGINT NOT NULL DEFAULT 0,
    owned_until BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL
);
CREATE INDEX aist_journal_deferred_by_state ON aist_journal_deferred (account, state, created_at);
