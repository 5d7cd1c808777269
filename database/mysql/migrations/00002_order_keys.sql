-- +goose NO TRANSACTION
-- +goose Up
-- DDL commits by itself, so each step can be repeated. MySQL's ALTER TABLE has no IF NOT EXISTS, so each
-- step looks first. MariaDB's has, which also covers a step that another Galera node takes in between.
SET @tables_in = COALESCE(NULLIF(TRIM(BOTH '`' FROM '{schema}'), ''), DATABASE());

-- The first release knows no order keys. The new name stops the claims of a process that still runs it.
SET @step = IF(EXISTS (SELECT 1 FROM information_schema.columns
    WHERE table_schema = @tables_in AND table_name = 'restante_queues' AND column_name = 'paused'), 'DO 0',
  'ALTER TABLE restante_queues RENAME COLUMN /*M! IF EXISTS */ bury_expired TO dead_letter_expired,
    ADD COLUMN /*M! IF NOT EXISTS */ hold_on_dead TINYINT NOT NULL DEFAULT 0, ADD COLUMN /*M! IF NOT EXISTS */ paused TINYINT NOT NULL DEFAULT 0,
    ADD COLUMN /*M! IF NOT EXISTS */ removed BIGINT NOT NULL DEFAULT 0, ADD INDEX /*M! IF NOT EXISTS */ restante_queues_removed (partition_id, removed),
    ADD COLUMN /*M! IF NOT EXISTS */ surveyed TINYINT NOT NULL DEFAULT 0, ADD INDEX /*M! IF NOT EXISTS */ restante_queues_surveyed (partition_id, surveyed)');
PREPARE step FROM @step;
EXECUTE step;

SET @step = IF(EXISTS (SELECT 1 FROM information_schema.columns
    WHERE table_schema = @tables_in AND table_name = 'restante_subscriptions' AND column_name = 'selector'), 'DO 0',
  'ALTER TABLE restante_subscriptions ADD COLUMN /*M! IF NOT EXISTS */ selector VARBINARY(4096) NOT NULL DEFAULT ''''');
PREPARE step FROM @step;
EXECUTE step;

SET @step = IF(EXISTS (SELECT 1 FROM information_schema.columns
    WHERE table_schema = @tables_in AND table_name = 'restante_records' AND column_name = 'version'), 'DO 0',
  'ALTER TABLE restante_records ADD COLUMN /*M! IF NOT EXISTS */ version BIGINT NOT NULL DEFAULT 1');
PREPARE step FROM @step;
EXECUTE step;

SET @step = IF(EXISTS (SELECT 1 FROM information_schema.columns
    WHERE table_schema = @tables_in AND table_name = 'restante_deliveries' AND column_name = 'order_key'), 'DO 0',
  'ALTER TABLE restante_deliveries
    ADD COLUMN /*M! IF NOT EXISTS */ order_key BIGINT NOT NULL DEFAULT 0, ADD COLUMN /*M! IF NOT EXISTS */ died BIGINT NOT NULL DEFAULT 0');
PREPARE step FROM @step;
EXECUTE step;

-- Together with the columns, the index would have the table rewritten.
SET @step = IF(EXISTS (SELECT 1 FROM information_schema.statistics
    WHERE table_schema = @tables_in AND table_name = 'restante_deliveries' AND index_name = 'restante_deliveries_seq'), 'DO 0',
  'ALTER TABLE restante_deliveries ADD INDEX /*M! IF NOT EXISTS */ restante_deliveries_seq (seq, queue_id)');
PREPARE step FROM @step;
EXECUTE step;

-- With the expiry in the lane's index, reading past expired deliveries looks up no row, and is ten times as fast.
SET @step = IF(EXISTS (SELECT 1 FROM information_schema.statistics WHERE table_schema = @tables_in
    AND table_name = 'restante_deliveries' AND index_name = 'restante_deliveries_lane' AND column_name = 'expires'), 'DO 0',
  'ALTER TABLE restante_deliveries DROP INDEX restante_deliveries_lane,
    ADD INDEX restante_deliveries_lane (partition_id, queue_id, lane, place, id, expires)');
PREPARE step FROM @step;
EXECUTE step;
DEALLOCATE PREPARE step;

CREATE TABLE IF NOT EXISTS restante_holders (
  queue_id     BIGINT NOT NULL,
  order_key    BIGINT NOT NULL,
  delivery_id  BIGINT NOT NULL,
  started      TINYINT NOT NULL,
  has_blocked  TINYINT NOT NULL,
  blocked_from BIGINT NOT NULL DEFAULT 0,
  PRIMARY KEY (queue_id, order_key)
) ENGINE = InnoDB;
-- Restoring a dump of the first release leaves that table behind.
DELETE FROM restante_holders WHERE queue_id > 0 AND NOT EXISTS (SELECT 1 FROM restante_schema WHERE version = 2);

CREATE TABLE IF NOT EXISTS restante_surveys (
  queue_id BIGINT PRIMARY KEY,
  started  BIGINT NOT NULL,
  surveyed BIGINT NOT NULL,
  review   BIGINT NOT NULL
) ENGINE = InnoDB;

-- A writer is a connection.
CREATE TABLE IF NOT EXISTS restante_spans (
  queue_id    BIGINT NOT NULL,
  writer      BIGINT NOT NULL,
  lane        TINYINT NOT NULL,
  band        SMALLINT NOT NULL,
  first_place BIGINT NOT NULL,
  last_place  BIGINT NOT NULL,
  total       BIGINT NOT NULL,
  PRIMARY KEY (queue_id, writer, lane, band)
) ENGINE = InnoDB;

-- Lane 5 becomes the blocked lane.
UPDATE restante_deliveries SET lane = 6 WHERE id > 0 AND lane = 5 AND order_key = 0;

INSERT IGNORE INTO restante_schema (version, oldest_code) VALUES (2, 2);
