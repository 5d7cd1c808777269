-- +goose Up
-- The first release knows no order keys. The new name stops the claims of a process that still runs it.
ALTER TABLE restante_queues RENAME COLUMN bury_expired TO dead_letter_expired;
ALTER TABLE restante_queues ADD COLUMN hold_on_dead smallint NOT NULL DEFAULT 0, ADD COLUMN paused smallint NOT NULL DEFAULT 0,
  ADD COLUMN removed bigint NOT NULL DEFAULT 0;
-- These are partial, so that no look-up by name can be planned on them.
CREATE INDEX restante_queues_removed ON restante_queues (partition_id, removed) WHERE removed > 0;
CREATE INDEX restante_queues_live ON restante_queues (partition_id) WHERE removed = 0;

ALTER TABLE restante_subscriptions ADD COLUMN selector bytea NOT NULL DEFAULT '';

ALTER TABLE restante_records ADD COLUMN version bigint NOT NULL DEFAULT 1;

ALTER TABLE restante_deliveries ADD COLUMN order_key bigint NOT NULL DEFAULT 0, ADD COLUMN died bigint NOT NULL DEFAULT 0;
CREATE INDEX restante_deliveries_seq ON restante_deliveries (seq, queue_id);
-- Lane 5 becomes the blocked lane.
UPDATE restante_deliveries SET lane = 6 WHERE lane = 5;

-- Restoring a dump of the first release leaves this table behind.
CREATE TABLE IF NOT EXISTS restante_holders (
  queue_id    bigint NOT NULL,
  order_key   bigint NOT NULL,
  delivery_id bigint NOT NULL,
  started     smallint NOT NULL,
  has_blocked smallint NOT NULL,
  PRIMARY KEY (queue_id, order_key)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, autovacuum_vacuum_cost_delay = 0,
  vacuum_index_cleanup = on, vacuum_truncate = off);
DELETE FROM restante_holders;

INSERT INTO restante_schema (version, oldest_code) VALUES (2, 2);
