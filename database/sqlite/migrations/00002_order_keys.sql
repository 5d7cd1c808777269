-- +goose Up
-- The first release knows no order keys. The new name stops the claims of a process that still runs it.
ALTER TABLE restante_queues RENAME COLUMN bury_expired TO dead_letter_expired;
ALTER TABLE restante_queues ADD COLUMN hold_on_dead INTEGER NOT NULL DEFAULT 0;
ALTER TABLE restante_queues ADD COLUMN paused INTEGER NOT NULL DEFAULT 0;
ALTER TABLE restante_queues ADD COLUMN removed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE restante_queues ADD COLUMN surveyed INTEGER NOT NULL DEFAULT 0;
CREATE INDEX restante_queues_removed ON restante_queues (partition_id, removed);

ALTER TABLE restante_subscriptions ADD COLUMN selector BLOB NOT NULL DEFAULT x'';

ALTER TABLE restante_records ADD COLUMN version INTEGER NOT NULL DEFAULT 1;

-- The table is made anew for AUTOINCREMENT. A reused key would make a new delivery pass for one that a purge has counted.
CREATE TABLE restante_new_deliveries (
  id           INTEGER PRIMARY KEY AUTOINCREMENT,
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
  reason       BLOB NOT NULL DEFAULT x'',
  order_key    INTEGER NOT NULL DEFAULT 0,
  died         INTEGER NOT NULL DEFAULT 0
);
-- Lane 5 becomes the blocked lane.
INSERT INTO restante_new_deliveries
SELECT id, partition_id, queue_id, seq, iif(lane = 5, 6, lane), place, priority, attempts, token, expires, size, shared, note, reason, 0, 0
FROM restante_deliveries;
DROP TABLE restante_deliveries;
ALTER TABLE restante_new_deliveries RENAME TO restante_deliveries;
CREATE INDEX restante_deliveries_lane ON restante_deliveries (partition_id, queue_id, lane, place);
CREATE INDEX restante_deliveries_expiry ON restante_deliveries (partition_id, expires) WHERE expires > 0;
-- A message usually takes the key of its only delivery as its sequence, and then needs no entry here.
CREATE INDEX restante_deliveries_seq ON restante_deliveries (seq) WHERE id <> seq;

CREATE TABLE restante_holders (
  queue_id     INTEGER NOT NULL,
  order_key    INTEGER NOT NULL,
  delivery_id  INTEGER NOT NULL,
  started      INTEGER NOT NULL,
  has_blocked  INTEGER NOT NULL,
  blocked_from INTEGER NOT NULL DEFAULT 0,
  PRIMARY KEY (queue_id, order_key)
) WITHOUT ROWID;

INSERT INTO restante_schema (version, oldest_code) VALUES (2, 2);
