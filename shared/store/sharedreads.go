package store

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/drover-fleet/drover/shared/sharedread"
)

func readPartition(subject string) string { return "read#" + subject }

// A shared read has two items, so that a lost bid for its lease costs one write unit. These end their sort keys.
const answerSuffix, leaseSuffix = "#answer", "#lease"

type answerItem struct {
	At   time.Time `json:"at"`
	Gzip []byte    `json:"gzip"`
}

type leaseItem struct {
	UntilMillis int64 `json:"untilMillis"`
}

// Answers returns the latest answer and lease of each shared read of a subject, as of a moment ago.
// Each answer has its time, and a partition serves twice as many such reads as consistent ones.
func (s *Store) Answers(ctx context.Context, subject string) (map[string]sharedread.Answer, error) {
	items, err := s.queryAll(ctx, "read "+readPartition(subject), &dynamodb.QueryInput{
		TableName: &s.Table, KeyConditionExpression: new("pk = :pk"), ExpressionAttributeValues: item{":pk": text(readPartition(subject))},
	})
	answers := map[string]sharedread.Answer{}
	for _, it := range items {
		read, isAnswer := strings.CutSuffix(it.SK, answerSuffix)
		if !isAnswer {
			continue
		}
		var packed answerItem
		decodeErr := it.into(&packed)
		value, unpackErr := decompress(bytes.NewReader(packed.Gzip))
		answers[read], err = sharedread.Answer{At: packed.At, Value: value}, errors.Join(err, decodeErr, unpackErr)
	}
	for _, it := range items {
		if read, isLease := strings.CutSuffix(it.SK, leaseSuffix); isLease {
			var lease leaseItem
			err = errors.Join(err, it.into(&lease))
			a := answers[read]
			a.LeasedUntil = time.UnixMilli(lease.UntilMillis)
			answers[read] = a
		}
	}
	return answers, err
}

// LeaseRead returns retry.ErrConflict while another lease on the read holds.
func (s *Store) LeaseRead(ctx context.Context, subject, read string, until time.Time) error {
	now := s.Now()
	return s.put(ctx, key{readPartition(subject), read + leaseSuffix}, leaseItem{until.UnixMilli()}, now.Add(keepStorm), condition{
		expression: "attribute_not_exists(pk) OR untilMillis <= :now", values: item{":now": number(now.UnixMilli())},
	})
}

// PutAnswer stores the answer to a shared read.
func (s *Store) PutAnswer(ctx context.Context, subject, read string, a sharedread.Answer) error {
	packed, err := compress(a.Value)
	if err != nil {
		return err
	}
	return s.put(ctx, key{readPartition(subject), read + answerSuffix}, answerItem{a.At, packed}, s.Now().Add(keepStorm), condition{})
}
