-- It skips through the index, and so never looks into the spans of a surveyed queue.
WITH RECURSIVE spanned AS (
  (SELECT queue_id FROM restante_spans ORDER BY queue_id DESC, writer DESC LIMIT 1)
  UNION ALL
  SELECT n.* FROM spanned, LATERAL (SELECT queue_id FROM restante_spans WHERE queue_id < spanned.queue_id ORDER BY queue_id DESC, writer DESC LIMIT 1) n
)
SELECT queue_id AS id FROM spanned
WHERE COALESCE((SELECT q.surveyed FROM restante_queues q WHERE q.id = spanned.queue_id), 0) = 0 LIMIT :limit;
