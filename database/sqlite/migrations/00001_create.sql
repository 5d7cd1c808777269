-- +goose Up
-- Names are bytes. Times are microseconds since 1970, and an expiry of 0 is never.

CREATE TABLE restante_schema (
  version     INTEGER PRIMARY KEY,
  oldest_code INTEGER NOT NULL
);

CREATE TABLE restante_partitions (
  id                    INTEGER PRIMARY KEY AUTOINCREMENT,
  broker                BLOB NOT NULL,
  identifier            BLOB NOT NULL,
  subscriptions_version INTEGER NOT NULL DEFAULT 1,
  lock_owner            BLOB NOT NULL DEFAULT x'',
  lock_until            INTEGER NOT NULL DEFAULT 0,
  lock_stamp            INTEGER NOT NULL DEFAULT 0,
  UNIQUE (broker, identifier)
);

CREATE TABLE restante_fences (
  partition_id INTEGER PRIMARY KEY,
  token        INTEGER NOT NULL
);

CREATE TABLE restante_queues (
  id           INTEGER PRIMARY KEY AUTOINCREMENT,
  partition_id INTEGER NOT NULL,
  name         BLOB NOT NULL,
  max_attempts INTEGER NOT NULL DEFAULT 0,
  backoff      INTEGER NOT NULL DEFAULT 0,
  max_backoff  INTEGER NOT NULL DEFAULT 0,
  bury_expired INTEGER NOT NULL DEFAULT 0,
  strict_order INTEGER NOT NULL DEFAULT 0,
  expired      INTEGER NOT NULL DEFAULT 0,
  UNIQUE (partition_id, name)
);

CREATE TABLE restante_subscriptions (
  queue_id INTEGER NOT NULL,
  pattern  BLOB NOT NULL,
  PRIMARY KEY (queue_id, pattern)
) WITHOUT ROWID;

CREATE TABLE restante_messages (
  seq          INTEGER PRIMARY KEY,
  partition_id INTEGER NOT NULL,
  id           BLOB NOT NULL,
  digest       BLOB NOT NULL,
  refs         INTEGER NOT NULL,
  envelope     BLOB NOT NULL,
  body         BLOB NOT NULL
);
CREATE UNIQUE INDEX restante_messages_id ON restante_messages (partition_id, id);

CREATE TABLE restante_deliveries (
  id           INTEGER PRIMARY KEY,
  partition_id INTEGER NOT NULL,
  queue_id     INTEGER NOT NULL,
  seq          INTEGER NOT NULL,
  lane         INTEGER NOT NULL,
  place        INTEGER NOT NULL,
  priority     INTEGER NOT NULL,
  attempts     INTEGER NOT NULL DEFAULT 0,
  token        INTEGER NOT NULL DEFAULT 0,
  expires      INTEGER NOT NULL,
  size         INTEGER NOT NULL,
  shared       INTEGER NOT NULL,
  note         BLOB NOT NULL DEFAULT x'',
  reason       BLOB NOT NULL DEFAULT x''
);
CREATE INDEX restante_deliveries_lane ON restante_deliveries (partition_id, queue_id, lane, place);
CREATE INDEX restante_deliveries_expiry ON restante_deliveries (partition_id, expires) WHERE expires > 0;

CREATE TABLE restante_remembered (
  partition_id INTEGER NOT NULL,
  id           BLOB NOT NULL,
  digest       BLOB NOT NULL,
  expires      INTEGER NOT NULL,
  PRIMARY KEY (partition_id, id)
) WITHOUT ROWID;
CREATE INDEX restante_remembered_expiry ON restante_remembered (partition_id, expires);

CREATE TABLE restante_records (
  seq          INTEGER PRIMARY KEY,
  partition_id INTEGER NOT NULL,
  collection   BLOB NOT NULL,
  id           BLOB NOT NULL,
  topic        BLOB NOT NULL,
  expires      INTEGER NOT NULL,
  size         INTEGER NOT NULL,
  envelope     BLOB NOT NULL,
  body         BLOB NOT NULL
);
CREATE UNIQUE INDEX restante_records_id ON restante_records (partition_id, collection, id);
CREATE INDEX restante_records_age ON restante_records (partition_id, collection, seq);
CREATE INDEX restante_records_topic ON restante_records (partition_id, collection, topic, seq);
CREATE INDEX restante_records_expiry ON restante_records (partition_id, expires) WHERE expires > 0;

INSERT INTO restante_schema (version, oldest_code) VALUES (1, 1);
