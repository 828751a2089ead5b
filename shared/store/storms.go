package store

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/drover-fleet/drover/shared/aws/sdk"
	"github.com/drover-fleet/drover/shared/group/storm"
)

// keepStorm is how long the items of a storm stay after their last write.
const keepStorm = time.Hour

// Each kind of item has a partition of its own, since one partition takes only 1,000 write units a second.
func stormPartition(group, kind string) string { return "storm#" + group + "#" + kind }

// SwapWarning stores a group's latest warning, and returns what came before. Each
// offering has an attribute named by its digest, so that the item stays within a write unit.
func (s *Store) SwapWarning(ctx context.Context, group string, w storm.Warning) (storm.Earlier, error) {
	k, offering := key{stormPartition(group, "warning"), "latest"}, fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(w.Offering)))
	out, err := s.API.UpdateItem(ctx, &dynamodb.UpdateItemInput{
		TableName: &s.Table, Key: k.item(), ReturnValues: types.ReturnValueAllOld,
		UpdateExpression:         new("SET #format = if_not_exists(#format, :format), expiresAt = :expires, instanceId = :id, #at = :at, #offering = :second"),
		ExpressionAttributeNames: map[string]string{"#format": "format", "#at": "at", "#offering": offering},
		ExpressionAttributeValues: item{
			":format": number(format), ":expires": number(s.Now().Add(keepStorm).Unix()), ":id": text(w.InstanceID), ":at": timeText(w.At), ":second": number(w.At.Unix()),
		},
	})
	if err != nil {
		return storm.Earlier{}, sdk.Wrap(err, "write %s to table %s", k, s.Table)
	}
	if second, warned := out.Attributes[offering]; warned {
		out.Attributes["offeringAt"] = second
	}
	before, _, err := decode[struct {
		InstanceID string    `json:"instanceId"`
		At         time.Time `json:"at"`
		OfferingAt time.Time `json:"offeringAt"` // A number is read as Unix time.
	}](s, out.Attributes)
	return storm.Earlier(before), err
}

// CountWarning adds one to this minute's warnings, and returns their number. A repeated call counts twice.
func (s *Store) CountWarning(ctx context.Context) (int, error) {
	now := s.Now().UTC()
	k := key{"storm", now.Truncate(time.Minute).Format(time.RFC3339)}
	out, err := s.API.UpdateItem(ctx, &dynamodb.UpdateItemInput{
		TableName: &s.Table, Key: k.item(), ReturnValues: types.ReturnValueAllNew,
		UpdateExpression:          new("SET #format = if_not_exists(#format, :format), expiresAt = :expires ADD #warnings :one"),
		ExpressionAttributeNames:  map[string]string{"#format": "format", "#warnings": "warnings"},
		ExpressionAttributeValues: item{":one": number(1), ":format": number(format), ":expires": number(now.Add(keepStorm).Unix())},
	})
	if err != nil {
		return 0, sdk.Wrap(err, "write %s to table %s", k, s.Table)
	}
	counted, _, err := decode[struct {
		Warnings int `json:"warnings"`
	}](s, out.Attributes)
	return counted.Warnings, err
}

// batchItem keeps its members in sets, so that joining twice is joining once.
type batchItem struct {
	Lead    string    `json:"lead"`
	Opened  time.Time `json:"opened"`
	Claimed []string  `dynamodbav:"claimed,stringset"`
	// Members is where the first release keeps a standby batch. Its members do not claim the call themselves.
	Members []string `dynamodbav:"members,stringset"`
}

func (b batchItem) batch() storm.Batch {
	unclaimed := slices.DeleteFunc(b.Members, func(id string) bool { return slices.Contains(b.Claimed, id) })
	return storm.Batch{Lead: b.Lead, Opened: b.Opened, Members: b.Claimed, Unclaimed: append([]string(nil), unclaimed...)}
}

func batchKey(group string, call storm.Call) key {
	if call == storm.EnterStandby {
		return key{groupPartition(group), "standby"}
	}
	return key{stormPartition(group, string(call)), "batch"}
}

// JoinBatch adds an instance to the members of its group that will share one call, and
// returns that batch. The first to join opens it and is its lead. Two joins never conflict.
func (s *Store) JoinBatch(ctx context.Context, group string, call storm.Call, instanceID string) (storm.Batch, error) {
	now, k := s.Now().UTC(), batchKey(group, call)
	update := "SET #lead = if_not_exists(#lead, :id), #opened = if_not_exists(#opened, :now), " +
		"#format = if_not_exists(#format, :format), expiresAt = :expires ADD #claimed :ids"
	names := map[string]string{"#lead": "lead", "#opened": "opened", "#format": "format", "#claimed": "claimed"}
	if call == storm.EnterStandby {
		update, names["#members"] = update+", #members :ids", "members"
	}
	out, err := s.API.UpdateItem(ctx, &dynamodb.UpdateItemInput{
		TableName: &s.Table, Key: k.item(), ReturnValues: types.ReturnValueAllNew, UpdateExpression: &update, ExpressionAttributeNames: names,
		ExpressionAttributeValues: item{
			":id": text(instanceID), ":ids": &types.AttributeValueMemberSS{Value: []string{instanceID}},
			":now": text(now.Format(time.RFC3339Nano)), ":format": number(format), ":expires": number(now.Add(keepStorm).Unix()),
		},
	})
	if err != nil {
		return storm.Batch{}, sdk.Wrap(err, "write %s to table %s", k, s.Table)
	}
	b, _, err := decode[batchItem](s, out.Attributes)
	return b.batch(), err
}

// TakeBatch removes a group's batch and returns it; the zero value if it is no longer the one joined.
func (s *Store) TakeBatch(ctx context.Context, group string, call storm.Call, joined storm.Batch) (storm.Batch, error) {
	k := batchKey(group, call)
	out, err := s.API.DeleteItem(ctx, &dynamodb.DeleteItemInput{
		TableName: &s.Table, Key: k.item(), ReturnValues: types.ReturnValueAllOld, ConditionExpression: new("#lead = :lead AND #opened = :opened"),
		ExpressionAttributeNames:  map[string]string{"#lead": "lead", "#opened": "opened"},
		ExpressionAttributeValues: item{":lead": text(joined.Lead), ":opened": text(joined.Opened.Format(time.RFC3339Nano))},
	})
	if _, taken := errors.AsType[*types.ConditionalCheckFailedException](err); taken {
		return storm.Batch{}, nil
	} else if err != nil {
		return storm.Batch{}, sdk.Wrap(err, "delete %s from table %s", k, s.Table)
	}
	b, _, err := decode[batchItem](s, out.Attributes)
	return b.batch(), err
}
