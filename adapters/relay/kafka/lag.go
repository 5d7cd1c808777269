package kafka

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The timestamps that ask for the two ends of a partition.
const earliest, latest = -2, -1

// offsets has one for each partition.
type offsets map[int32]int64

// lag counts the offsets that the group has yet to commit, in all of the topic's partitions.
func (r *reader) lag(ctx context.Context) (lag int64, _ error) {
	metadata, err := describe(ctx, r.client, r.topic)
	if err != nil {
		return 0, err
	}
	partitions := metadata.Topics[0].Partitions
	committed, err := r.committed(ctx)
	if err != nil {
		return 0, err
	}
	starts, err := r.ends(ctx, partitions, earliest)
	if err != nil {
		return 0, err
	}
	ends, err := r.ends(ctx, partitions, latest)
	if err != nil {
		return 0, err
	}
	behind := offsets{}
	for partition, end := range ends {
		next := max(committed[partition], starts[partition])
		if next > end { // the log was cut back, and is being read from its start
			next = starts[partition]
		}
		if gapEnd := r.gapEnds[partition]; gapEnd <= end {
			next = max(next, gapEnd)
		}
		if next < end {
			behind[partition] = next
			lag += end - next
		}
	}
	if r.idle && lag == r.lastLag {
		err = r.findGaps(ctx, &metadata.Topics[0], behind)
	}
	r.lastLag = lag
	return lag, err
}

// ends counts the records of open transactions too, since committed ones may wait behind them.
func (r *reader) ends(ctx context.Context, partitions []kmsg.MetadataResponseTopicPartition, which int64) (offsets, error) {
	topic := kmsg.ListOffsetsRequestTopic{Topic: r.topic}
	for _, p := range partitions {
		asked := kmsg.NewListOffsetsRequestTopicPartition()
		asked.Partition, asked.Timestamp = p.Partition, which
		topic.Partitions = append(topic.Partitions, asked)
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = append(request.Topics, topic)
	response, err := request.RequestWith(ctx, r.client)
	if err != nil {
		return nil, err
	}
	found := offsets{}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			found[p.Partition], err = p.Offset, cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
		}
	}
	return found, err
}

func (r *reader) committed(ctx context.Context) (offsets, error) {
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group = r.group
	response, err := request.RequestWith(ctx, r.client)
	if err != nil {
		return nil, err
	}
	found := offsets{}
	if response.ErrorCode == kerr.GroupIDNotFound.Code {
		return found, nil
	}
	err = kerr.ErrorForCode(response.ErrorCode)
	for _, topic := range response.Topics {
		if topic.Topic != r.topic {
			continue
		}
		for _, p := range topic.Partitions {
			found[p.Partition], err = p.Offset, cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
		}
	}
	return found, err
}
