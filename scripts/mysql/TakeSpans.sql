UPDATE restante_surveys SET surveyed = {now}, review = :review WHERE queue_id = :queue; -- +no rows

SELECT queue_id, writer, lane, band, first_place, last_place, total FROM restante_spans {by_key} WHERE queue_id = :queue;
