-- This only adds, so that a worker of version 1 that is still running goes on safely.

-- Set when the model got a tool error for a call that may have had its effect all the same.
ALTER TABLE aist_journal_calls ADD COLUMN is_uncertain BIGINT NOT NULL DEFAULT 0;
UPDATE aist_journal_calls SET is_uncertain = 1 WHERE has_started = 1 AND (
    output LIKE '{"error":"no result within %the work may be partly done","reason":"timeout"}'
    OR output LIKE '{"error":"tool %may or may not have had its effect%","reason":"handler_failed"}');

-- One row for each keyed run that waits for a slot. It counts while its client is among the waiters.
CREATE TABLE aist_journal_queue (
    -- The id that the run will have.
    id TEXT PRIMARY KEY,
    account TEXT NOT NULL,
    run_key TEXT NOT NULL,
    turn BIGINT NOT NULL,
    client_id TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    -- Set when the key gets its record, which tells the run to stop waiting.
    has_record BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX aist_journal_queue_by_key ON aist_journal_queue (account, run_key);
CREATE INDEX aist_journal_queue_told ON aist_journal_queue (client_id) WHERE has_record = 1;
