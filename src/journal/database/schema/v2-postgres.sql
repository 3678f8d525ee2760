-- Logical replication refuses to update a table that has no primary key.
ALTER TABLE aist_journal ADD PRIMARY KEY (version);

-- A key's prefix is a range only in the order of bytes, which is SQLite's own.
CREATE INDEX aist_journal_runs_by_prefix ON aist_journal_runs (account, run_key COLLATE "C");
