-- +goose NO TRANSACTION
-- +goose Up
-- +goose StatementBegin
-- Names are bytes. Times are microseconds since 1970, and an expiry of 0 is never.
-- This is one batch, which is applied whole or not at all.
SET XACT_ABORT ON;
-- Without this, a column made here would drop its values' trailing zero bytes.
SET ANSI_PADDING ON;
BEGIN TRANSACTION;

CREATE TABLE restante_schema (
  version     int NOT NULL PRIMARY KEY,
  oldest_code int NOT NULL
);

CREATE TABLE restante_partitions (
  id                    bigint IDENTITY NOT NULL PRIMARY KEY,
  broker                varbinary(512) NOT NULL,
  identifier            varbinary(512) NOT NULL,
  subscriptions_version bigint NOT NULL DEFAULT 1,
  lock_owner            varbinary(512) NOT NULL DEFAULT 0x,
  lock_until            bigint NOT NULL DEFAULT 0,
  lock_stamp            bigint NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX restante_partitions_name ON restante_partitions (broker, identifier);

CREATE TABLE restante_fences (
  partition_id bigint NOT NULL PRIMARY KEY,
  token        bigint NOT NULL
);

CREATE TABLE restante_queues (
  id           bigint IDENTITY NOT NULL PRIMARY KEY,
  partition_id bigint NOT NULL,
  name         varbinary(512) NOT NULL,
  max_attempts int NOT NULL DEFAULT 0,
  backoff      bigint NOT NULL DEFAULT 0,
  max_backoff  bigint NOT NULL DEFAULT 0,
  bury_expired smallint NOT NULL DEFAULT 0,
  strict_order smallint NOT NULL DEFAULT 0,
  expired      bigint NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX restante_queues_name ON restante_queues (partition_id, name);

CREATE TABLE restante_subscriptions (
  queue_id bigint NOT NULL,
  pattern  varbinary(512) NOT NULL,
  PRIMARY KEY (queue_id, pattern)
);

-- READPAST passes over the locks of rows only, so the tables below take no others.
CREATE TABLE restante_messages (
  seq          bigint IDENTITY NOT NULL,
  partition_id bigint NOT NULL,
  id           varbinary(512) NOT NULL,
  digest       varbinary(16) NOT NULL,
  refs         int NOT NULL,
  envelope     varbinary(max) NOT NULL,
  body         varbinary(max) NOT NULL,
  PRIMARY KEY (seq) WITH (ALLOW_PAGE_LOCKS = OFF)
);
CREATE UNIQUE INDEX restante_messages_id ON restante_messages (partition_id, id) INCLUDE (digest) WITH (ALLOW_PAGE_LOCKS = OFF);

-- An entry is locked by writing its stamp. The lane's index has all that a read
-- needs, and no stamp, so that reads pass over only the entries that are changing.
CREATE TABLE restante_deliveries (
  id           bigint IDENTITY NOT NULL,
  partition_id bigint NOT NULL,
  queue_id     bigint NOT NULL,
  seq          bigint NOT NULL,
  lane         smallint NOT NULL,
  place        bigint NOT NULL,
  priority     smallint NOT NULL,
  attempts     bigint NOT NULL DEFAULT 0,
  token        bigint NOT NULL DEFAULT 0,
  expires      bigint NOT NULL,
  size         int NOT NULL,
  shared       smallint NOT NULL,
  stamp        int NOT NULL DEFAULT 0,
  note         varbinary(256) NOT NULL DEFAULT 0x,
  reason       varbinary(4096) NOT NULL DEFAULT 0x,
  PRIMARY KEY (id) WITH (ALLOW_PAGE_LOCKS = OFF)
);
CREATE INDEX restante_deliveries_lane ON restante_deliveries (partition_id, queue_id, lane, place, id)
  INCLUDE (seq, priority, attempts, token, expires, size, shared, note) WITH (ALLOW_PAGE_LOCKS = OFF);
-- No index is filtered: every write would then depend on the session's SET options.
CREATE INDEX restante_deliveries_expiry ON restante_deliveries (partition_id, expires) WITH (ALLOW_PAGE_LOCKS = OFF);

CREATE TABLE restante_remembered (
  partition_id bigint NOT NULL,
  id           varbinary(512) NOT NULL,
  digest       varbinary(16) NOT NULL,
  expires      bigint NOT NULL,
  PRIMARY KEY (partition_id, id) WITH (ALLOW_PAGE_LOCKS = OFF)
);
CREATE INDEX restante_remembered_expiry ON restante_remembered (partition_id, expires) WITH (ALLOW_PAGE_LOCKS = OFF);

CREATE TABLE restante_records (
  seq          bigint IDENTITY NOT NULL,
  partition_id bigint NOT NULL,
  collection   varbinary(512) NOT NULL,
  id           varbinary(512) NOT NULL,
  topic        varbinary(512) NOT NULL,
  expires      bigint NOT NULL,
  size         int NOT NULL,
  envelope     varbinary(max) NOT NULL,
  body         varbinary(max) NOT NULL,
  PRIMARY KEY (seq) WITH (ALLOW_PAGE_LOCKS = OFF)
);
CREATE UNIQUE INDEX restante_records_id ON restante_records (partition_id, collection, id) WITH (ALLOW_PAGE_LOCKS = OFF);
CREATE INDEX restante_records_age ON restante_records (partition_id, collection, seq) WITH (ALLOW_PAGE_LOCKS = OFF);
CREATE INDEX restante_records_topic ON restante_records (partition_id, collection, topic, seq) WITH (ALLOW_PAGE_LOCKS = OFF);
CREATE INDEX restante_records_expiry ON restante_records (partition_id, expires) WITH (ALLOW_PAGE_LOCKS = OFF);

-- Babelfish has no lock escalation, and refuses the option.
IF SERVERPROPERTY('Babelfish') IS NULL EXEC ('
  ALTER TABLE restante_messages SET (LOCK_ESCALATION = DISABLE);
  ALTER TABLE restante_deliveries SET (LOCK_ESCALATION = DISABLE);
  ALTER TABLE restante_remembered SET (LOCK_ESCALATION = DISABLE);
  ALTER TABLE restante_records SET (LOCK_ESCALATION = DISABLE);
');

INSERT INTO restante_schema (version, oldest_code) VALUES (1, 1);
COMMIT TRANSACTION;
-- +goose StatementEnd
