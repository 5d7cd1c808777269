package kafka

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A look for gaps asks for little, since compaction leaves only the heads of batches.
const gapPartitionBytes, gapBrokerBytes = 64 << 10, 1 << 20

// findGaps notes how far each partition holds nothing, from an offset on. Compaction can leave such a gap
// at the end. The client passes it without a sign, so the group's offset never reaches that end.
func (r *reader) findGaps(ctx context.Context, topic *kmsg.MetadataResponseTopic, from offsets) error {
	byLeader := map[int32][]kmsg.FetchRequestTopicPartition{}
	for _, p := range topic.Partitions {
		if offset, found := from[p.Partition]; found {
			asked := kmsg.NewFetchRequestTopicPartition()
			asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = p.Partition, offset, gapPartitionBytes
			byLeader[p.Leader] = append(byLeader[p.Leader], asked)
		}
	}
	for leader, partitions := range byLeader {
		request := kmsg.NewPtrFetchRequest()
		request.MaxBytes, request.IsolationLevel = gapBrokerBytes, 1 // committed records
		request.Topics = []kmsg.FetchRequestTopic{{Topic: r.topic, TopicID: topic.TopicID, Partitions: partitions}}
		response, err := request.RequestWith(ctx, r.client.Broker(int(leader)))
		if err != nil {
			return err
		}
		err, holdsRecords := kerr.ErrorForCode(response.ErrorCode), false
		for _, answer := range response.Topics {
			for _, p := range answer.Partitions {
				options := kgo.ProcessFetchPartitionOpts{Offset: from[p.Partition], IsolationLevel: kgo.ReadCommitted()}
				fetched, next := kgo.ProcessFetchPartition(options, &p, kgo.DefaultDecompressor(), nil)
				switch {
				case fetched.Err != nil:
					err = cmp.Or(err, fetched.Err)
				case len(fetched.Records) > 0:
					holdsRecords = true
				default:
					r.gapEnds[p.Partition] = next
				}
			}
		}
		if err != nil || holdsRecords { // then the topic is not empty, whatever the other brokers have
			return err
		}
	}
	return nil
}
