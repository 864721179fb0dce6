-- Version 1. Times are milliseconds since 1970.

CREATE TABLE jobs (
  serial INTEGER PRIMARY KEY,
  id BLOB NOT NULL UNIQUE,
  provider TEXT NOT NULL,
  model TEXT NOT NULL,
  owner TEXT,
  claim_key BLOB UNIQUE,
  claim_body BLOB,
  -- The newest chunk when the job began. Chunks before the oldest job's floor belong to no one.
  floor INTEGER NOT NULL,
  -- These three are NULL while the job runs. `expires_at` is 0 while it is being erased.
  state TEXT,
  len INTEGER,
  expires_at INTEGER
) STRICT;
CREATE INDEX jobs_by_expiry ON jobs (expires_at) WHERE expires_at IS NOT NULL;

-- All that a commit changes about a job, kept apart so that it fills few pages.
CREATE TABLE running (
  job BLOB PRIMARY KEY,
  len INTEGER NOT NULL,
  head INTEGER NOT NULL,
  unmarked_bytes INTEGER NOT NULL,
  lease_until INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- The events of all jobs in commit order, as lines of JSON. An index by job would dirty a page per
-- job in every commit, so each chunk names its job's previous one instead.
CREATE TABLE chunks (
  id INTEGER PRIMARY KEY,
  previous INTEGER NOT NULL,
  first INTEGER NOT NULL,
  lines TEXT NOT NULL
) STRICT;

-- Where a replay enters that chain: a job's head after every 64 KB, and at its end.
CREATE TABLE marks (
  job BLOB NOT NULL,
  len INTEGER NOT NULL,
  head INTEGER NOT NULL,
  PRIMARY KEY (job, len)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER drop_marks AFTER DELETE ON jobs BEGIN
  DELETE FROM marks WHERE job = old.id;
END;

PRAGMA application_id = 0x696e6272;
PRAGMA user_version = 1;
