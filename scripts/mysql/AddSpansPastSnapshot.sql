-- The row may have been deleted since the caller's snapshot, which would end that transaction.
/*M! SET STATEMENT innodb_snapshot_isolation = OFF FOR */
INSERT INTO restante_spans (queue_id, writer, lane, band, first_place, last_place, total)
VALUES [[(:spans.queue_id, CONNECTION_ID(), :spans.lane, :spans.band, :spans.first_place, :spans.last_place, :spans.total)]]
{widen_span};
