-- This only adds, so that a worker of version 1 that is still running goes on safely.

-- Set when the model got a tool error for a call that may have had its effect all the same.
ALTER TABLE aist_journal_calls ADD COLUMN is_uncertain BIGINT NOT NULL DEFAULT 0;
UPDATE aist_journal_calls SET is_uncertain = 1 WHERE has_started = 1 AND (
    output LIKE '{"error":"no result within %the work may be partly done","reason":"timeout"}'
    OR output LIKE '{"error":"tool %may or may not have had its effect%","reason":"handler_failed"}');

-- What a person found out about a call whose outcome was unknown, as JSON.
ALTER TABLE aist_journal_calls ADD COLUMN resolution TEXT;
CREATE INDEX aist_journal_calls_unknown ON aist_journal_calls (run_id)
    WHERE has_started = 1 AND (output IS NULL OR (is_uncertain = 1 AND resolution IS NULL));

-- Set by `cancel_run`. The owner keeps the row, so that it can store a result, but starts nothing more.
ALTER TABLE aist_journal_runs ADD COLUMN is_revoked BIGINT NOT NULL DEFAULT 0;
ALTER TABLE aist_journal_runs ADD COLUMN is_erased BIGINT NOT NULL DEFAULT 0;
CREATE INDEX aist_journal_runs_by_state ON aist_journal_runs (account, state, created_at, id);

ALTER TABLE aist_journal_deferred ADD COLUMN is_revoked BIGINT NOT NULL DEFAULT 0;
ALTER TABLE aist_journal_deferred ADD COLUMN is_uncertain BIGINT NOT NULL DEFAULT 0;
ALTER TABLE aist_journal_deferred ADD COLUMN resolution TEXT;
-- The reason for a denial, as JSON.
ALTER TABLE aist_journal_deferred ADD COLUMN denial TEXT;
-- Copies from `details`. Version 1 leaves them null, and they are filled in when they are needed.
ALTER TABLE aist_journal_deferred ADD COLUMN run_key TEXT $bytewise;
ALTER TABLE aist_journal_deferred ADD COLUMN idempotency_key TEXT;
CREATE INDEX aist_journal_deferred_by_key ON aist_journal_deferred (account, run_key);
CREATE INDEX aist_journal_deferred_by_call ON aist_journal_deferred (account, idempotency_key);
CREATE INDEX aist_journal_deferred_by_age ON aist_journal_deferred (account, created_at, id);
CREATE INDEX aist_journal_deferred_uncertain ON aist_journal_deferred (account)
    WHERE is_uncertain = 1 AND resolution IS NULL;

-- One row for each keyed run that waits for a slot. It counts while its client is among the waiters.
CREATE TABLE aist_journal_queue (
    -- The id that the run will have.
    id TEXT PRIMARY KEY,
    account TEXT NOT NULL,
    run_key TEXT $bytewise NOT NULL,
    turn BIGINT NOT NULL,
    client_id TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    -- Set when the key gets its record, which tells the run to stop waiting.
    has_record BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX aist_journal_queue_by_key ON aist_journal_queue (account, run_key);
CREATE INDEX aist_journal_queue_told ON aist_journal_queue (client_id) WHERE has_record = 1;
