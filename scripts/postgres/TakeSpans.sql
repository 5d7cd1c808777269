-- This deletes all the spans that it sees. So those that are left are of the transactions that it cannot
-- see, and are found without stepping over the deleted ones. So is the survey, by its rising number.
WITH previous AS (
  SELECT number, unseen_from, unseen FROM restante_surveys WHERE queue_id = :queue ORDER BY number DESC LIMIT 1
), renewed AS (
  UPDATE restante_surveys
  SET (number, surveyed, review, writer, unseen_from, unseen) = (number + 1, {now}, CAST(:review AS bigint), txid_current(),
    txid_snapshot_xmax(txid_current_snapshot()),
    ARRAY(SELECT txid_snapshot_xip(txid_current_snapshot())
      UNION SELECT txid_current() WHERE txid_current() < txid_snapshot_xmax(txid_current_snapshot())))
  WHERE queue_id = :queue AND number = (SELECT number FROM previous)
), later AS (
  DELETE FROM restante_spans WHERE queue_id = :queue AND writer >= COALESCE((SELECT unseen_from FROM previous), 0) RETURNING *
), earlier AS (
  DELETE FROM restante_spans WHERE ctid = ANY (ARRAY(
    SELECT w.ctid FROM previous, unnest(unseen) u (writer),
      LATERAL (SELECT ctid FROM restante_spans WHERE queue_id = :queue AND writer = u.writer OFFSET 0) w))
  RETURNING *
)
SELECT lane, band, MIN(first_place) AS first_place, MAX(last_place) AS last_place
FROM (SELECT * FROM later UNION ALL SELECT * FROM earlier) taken GROUP BY lane, band;
