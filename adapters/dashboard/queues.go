package dashboard

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/restante-mq/restante/adapters/internal/statscache"
	"github.com/restante-mq/restante/storage"
)

// overdueAge is the age from which a queue's oldest message is pointed out.
const overdueAge = 5 * time.Minute

type queueRow struct {
	storage.QueueStats
	Sent, Acked float64
	// List is the place in the list of queues, which the queue's page leads back to.
	List string
}

// Overdue reports whether its oldest message is old enough to point out.
func (q queueRow) Overdue() bool { return q.Oldest >= overdueAge }

// trouble ranks a queue by how much attention it needs, so that the worst are on the first page.
func (q *queueRow) trouble() int {
	switch {
	case q.Dead > 0:
		return 4
	case q.Paused:
		return 3
	case q.Overdue():
		return 2
	}
	return min(storedIn(q.QueueStats), 1)
}

func storedIn(q storage.QueueStats) int { return q.Ready + q.Leased + q.Delayed + q.Dead }

// countColumns are those that every table of counts may have.
func countColumns[Row any](stats func(*Row) *storage.QueueStats) []column[Row] {
	return []column[Row]{
		textColumn("Queue", func(row *Row) string { return stats(row).Name }),
		numberColumn("Ready", func(row *Row) int { return stats(row).Ready }),
		numberColumn("Leased", func(row *Row) int { return stats(row).Leased }),
		numberColumn("Delayed", func(row *Row) int { return stats(row).Delayed }),
		numberColumn("Dead", func(row *Row) int { return stats(row).Dead }),
		numberColumn("Oldest", func(row *Row) time.Duration { return stats(row).Oldest }),
	}
}

type queuesView struct {
	frame
	listing[queueRow]
	Sum    queueRow
	Charts []chart
	// Collections are the first few of so many, which hold so many records.
	Collections    []storage.CollectionStats
	AllCollections int
	Records        storage.CollectionStats
	MayReadRecords bool
}

func (d *dashboard) queuesPage(ctx context.Context, q query) (view, error) {
	v := &queuesView{frame: frame{Title: "Queues", Section: "queues"}, MayReadRecords: q.mayInStore(Read)}
	stats, samples := latestCount(ctx, d.queueCounts, &v.frame), d.history.all()
	rows, means, place := make([]queueRow, len(stats)), recentMeans(samples), q.Encode()
	for i, s := range stats {
		rows[i] = queueRow{s, float64(means[s.Name][sent]), float64(means[s.Name][acked]), place}
	}
	slices.SortStableFunc(rows, func(a, b queueRow) int { return cmp.Or(b.trouble()-a.trouble(), cmp.Compare(b.Oldest, a.Oldest)) })
	v.listing = list(q, rows, func(row *queueRow) string { return row.Name }, append(
		countColumns(func(row *queueRow) *storage.QueueStats { return &row.QueueStats }),
		numberColumn("Sent/s", func(row *queueRow) float64 { return row.Sent }),
		numberColumn("Acked/s", func(row *queueRow) float64 { return row.Acked }))...)
	v.Sum.QueueStats, v.Charts = statscache.Sum(stats...), chartsOf(samples, everyQueue)

	collections := latestCount(ctx, d.recordCounts, &v.frame)
	v.Collections, v.AllCollections, v.Records = collections[:min(len(collections), overviewCollections)], len(collections), statscache.SumRecords(collections...)
	return v, nil
}

// statsOf finds one queue in stats, which are sorted by name.
func statsOf(stats []storage.QueueStats, name string) storage.QueueStats {
	i, found := slices.BinarySearchFunc(stats, name, func(q storage.QueueStats, name string) int { return strings.Compare(q.Name, name) })
	if !found {
		return storage.QueueStats{Name: name}
	}
	return stats[i]
}

type subscriptionRow struct {
	queueRow
	Patterns  []string
	Selectors map[string]string
}

type subscriptionsView struct {
	frame
	listing[subscriptionRow]
}

func (d *dashboard) subscriptionsPage(ctx context.Context, q query) (view, error) {
	v := &subscriptionsView{frame: frame{Title: "Subscriptions", Section: "subscriptions"}}
	queues, err := d.store.Queues(ctx)
	stats := latestCount(ctx, d.queueCounts, &v.frame)
	var rows []subscriptionRow
	for _, queue := range queues {
		if len(queue.Patterns) > 0 {
			rows = append(rows, subscriptionRow{queueRow{QueueStats: statsOf(stats, queue.Name)}, queue.Patterns, queue.Selectors})
		}
	}
	v.listing = list(q, rows, func(row *subscriptionRow) string { return row.Name + "\n" + strings.Join(row.Patterns, "\n") },
		countColumns(func(row *subscriptionRow) *storage.QueueStats { return &row.QueueStats })...)
	return v, err
}
