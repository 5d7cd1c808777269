INSERT INTO restante_spans (queue_id, lane, band, first_place, last_place, total)
SELECT {unnest :spans.queue_id AS bigint[]}, {unnest :spans.lane AS bigint[]}, {unnest :spans.band AS bigint[]},
  {unnest :spans.first_place AS bigint[]}, {unnest :spans.last_place AS bigint[]}, {unnest :spans.total AS bigint[]};
