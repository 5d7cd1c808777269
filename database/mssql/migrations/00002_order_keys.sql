-- +goose NO TRANSACTION
-- +goose Up
-- +goose StatementBegin
-- This is one batch, which is applied whole or not at all.
SET XACT_ABORT ON;
BEGIN TRANSACTION;

-- The first release knows no order keys. The new name stops the claims of a process that still runs it.
DECLARE @renamed nvarchar(776) = LTRIM(' restante_queues.bury_expired');
EXEC sp_rename @renamed, 'dead_letter_expired', 'COLUMN';
-- Babelfish adds one column at a time.
ALTER TABLE restante_queues ADD hold_on_dead smallint NOT NULL DEFAULT 0;
ALTER TABLE restante_queues ADD paused smallint NOT NULL DEFAULT 0;
ALTER TABLE restante_queues ADD removed bigint NOT NULL DEFAULT 0;
ALTER TABLE restante_queues ADD surveyed smallint NOT NULL DEFAULT 0;
CREATE INDEX restante_queues_removed ON restante_queues (partition_id, removed);

ALTER TABLE restante_subscriptions ADD selector varbinary(4096) NOT NULL DEFAULT 0x;

ALTER TABLE restante_records ADD version bigint NOT NULL DEFAULT 1;

-- Lane 5 becomes the blocked lane.
UPDATE restante_deliveries SET lane = 6 WHERE lane = 5;
ALTER TABLE restante_deliveries ADD order_key bigint NOT NULL DEFAULT 0;
ALTER TABLE restante_deliveries ADD died bigint NOT NULL DEFAULT 0;
-- The lane's index must still have all that a read needs.
DROP INDEX restante_deliveries_lane ON restante_deliveries;
CREATE INDEX restante_deliveries_lane ON restante_deliveries (partition_id, queue_id, lane, place, id)
  INCLUDE (seq, priority, attempts, token, expires, size, shared, note, order_key, died) WITH (ALLOW_PAGE_LOCKS = OFF);
CREATE INDEX restante_deliveries_seq ON restante_deliveries (seq, queue_id) WITH (ALLOW_PAGE_LOCKS = OFF);

CREATE TABLE restante_holders (
  queue_id     bigint NOT NULL,
  order_key    bigint NOT NULL,
  delivery_id  bigint NOT NULL,
  started      smallint NOT NULL,
  has_blocked  smallint NOT NULL,
  blocked_from bigint NOT NULL DEFAULT 0,
  PRIMARY KEY (queue_id, order_key) WITH (ALLOW_PAGE_LOCKS = OFF)
);
IF SERVERPROPERTY('Babelfish') IS NULL EXEC ('ALTER TABLE restante_holders SET (LOCK_ESCALATION = DISABLE)');

INSERT INTO restante_schema (version, oldest_code) VALUES (2, 2);
COMMIT TRANSACTION;
-- +goose StatementEnd
