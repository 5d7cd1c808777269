package dashboard

import (
	"context"
	"errors"

	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

// overviewCollections is how many collections the overview names.
const overviewCollections = 5

type collectionsView struct {
	frame
	listing[storage.CollectionStats]
	// Other says that the partition is not the dashboard's own, so its records cannot be read.
	Other   bool
	MayRead bool
}

func (d *dashboard) collectionsPage(ctx context.Context, q query) (view, error) {
	v := &collectionsView{frame: frame{Title: "Records", Section: "records"}}
	var collections []storage.CollectionStats
	if p := (storage.Partition{Broker: q.Get("broker"), Identity: q.Get("identity")}); p == (storage.Partition{}) || p == d.store.Partition() {
		collections, v.MayRead = latestCount(ctx, d.recordCounts, &v.frame), q.mayInStore(Read)
	} else {
		collections, v.Other = latestCount(ctx, d.partitionCounts, &v.frame)[p].Collections, true
		v.Title, v.Section = "Records of "+p.String(), "partitions"
	}
	name := func(c *storage.CollectionStats) string { return c.Name }
	v.listing = list(q, collections, name, textColumn("Collection", name),
		numberColumn("Records", func(c *storage.CollectionStats) int { return c.Records }),
		numberColumn("Size", func(c *storage.CollectionStats) int64 { return c.Bytes }))
	return v, nil
}

// recordRow has an excerpt in place of the body.
type recordRow struct {
	storage.Record
	Excerpt string
}

type collectionView struct {
	frame
	pager
	Rows []recordRow
}

func (d *dashboard) collectionPage(ctx context.Context, q query) (view, error) {
	name := q.Get("collection")
	records, next, err := storage.Internal(private.Key{}).RecordPage(ctx, d.store, name, q.Get("at"), rowsPerPage)
	if err != nil {
		return nil, err
	}
	if len(records) == 0 && next == "" && q.Get("at") == "" {
		return nil, missing("The collection “%s” has no records.", visibleName(name))
	}
	v := &collectionView{frame: frame{Title: name, Section: "records"}, pager: pagerOf(q, "", next)}
	for _, record := range records {
		v.Rows = append(v.Rows, recordRow{record, excerptOf(record.Body)})
	}
	return v, nil
}

type recordView struct {
	frame
	storage.Record
	Collection string
	Content    bodyView
	// Back is the page of its collection that it was reached from.
	Back string
}

func (d *dashboard) recordPage(ctx context.Context, q query) (view, error) {
	record, err := d.record(ctx, q)
	return &recordView{
		frame: frame{Title: record.ID, Section: "records"}, Record: record, Collection: q.Get("collection"),
		Content: bodyViewOf(q, record.Body, "record-body"), Back: q.backTo("collection").with("collection", q.Get("collection")).link(),
	}, err
}

func (d *dashboard) record(ctx context.Context, q query) (storage.Record, error) {
	record, err := d.store.GetOne(ctx, q.Get("collection"), q.Get("id"))
	if errors.Is(err, storage.ErrNotFound) {
		err = missing("The collection “%s” has no record with the ID “%s”.", visibleName(q.Get("collection")), visibleName(q.Get("id")))
	}
	return record, err
}

func (d *dashboard) recordBody(ctx context.Context, q query) ([]byte, error) {
	record, err := d.record(ctx, q)
	return record.Body, err
}
