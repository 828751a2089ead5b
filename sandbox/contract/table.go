package contract

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go"

	"github.com/drover-fleet/drover/shared/capacity"
	"github.com/drover-fleet/drover/shared/group/storm"
	"github.com/drover-fleet/drover/shared/retirement/record"
	"github.com/drover-fleet/drover/shared/retry"
	"github.com/drover-fleet/drover/shared/sharedread"
	"github.com/drover-fleet/drover/shared/store"
)

// repeating sends each write twice, as the SDK does when a reply is lost.
type repeating struct{ *dynamodb.Client }

func (r repeating) PutItem(ctx context.Context, in *dynamodb.PutItemInput, _ ...func(*dynamodb.Options)) (*dynamodb.PutItemOutput, error) {
	_, _ = r.Client.PutItem(ctx, in) // Its reply is the lost one.
	return r.Client.PutItem(ctx, in)
}

func (s suite) table() {
	api, now := dynamodb.NewFromConfig(s.AWS), time.Now().UTC().Truncate(time.Second)
	table := &store.Store{API: repeating{api}, Table: s.Table, Now: func() time.Time { return now }}
	rec := record.Record{Instance: record.Entry{ID: s.Node}, Generation: 1, Outcome: record.Removed, Closed: now}
	save := func(version int) error { rec.Version = version; return table.SaveRecord(s.ctx, rec) }
	s.is("write version 2 of nothing", save(2), retry.ErrConflict)
	s.is("write version 1", save(1), nil)
	s.is("write it again", save(1), retry.ErrConflict)
	s.is("skip a version", save(3), retry.ErrConflict)
	s.is("write version 2", save(2), nil)
	_, got, err := table.Load(s.ctx, s.Node)
	s.equal("the record", got, rec, err)
	all, err := table.Records(s.ctx)
	s.equal("the list of records has it", slices.ContainsFunc(all, func(r record.Record) bool { return r.Instance.ID == s.Node }), true, err)

	mark := capacity.Mark{Scope: capacity.Scope{InstanceType: "contract.large"}, Expires: now.Add(time.Minute)}
	for _, expires := range []time.Time{mark.Expires, now.Add(time.Hour)} {
		held, err := table.AddMark(s.ctx, capacity.Mark{Scope: mark.Scope, Expires: expires})
		s.equal("the live mark", held, mark, err)
	}
	for _, want := range []bool{true, false} {
		was, err := table.DeleteMark(s.ctx, mark.Scope)
		s.equal("the mark was there", was, want, err)
	}
	batch := storm.Batch{Lead: "b", Opened: now, Members: []string{"a", "b"}}
	for _, id := range []string{"b", "a", "b"} {
		_, err := table.JoinBatch(s.ctx, s.Node, storm.EnterStandby, id)
		s.is("join a batch", err, nil)
	}
	for n, want := range []storm.Batch{{}, batch, {}} {
		taken, err := table.TakeBatch(s.ctx, s.Node, storm.EnterStandby, []storm.Batch{{Lead: "b", Opened: now.Add(-time.Minute)}, batch, batch}[n])
		slices.Sort(taken.Members)
		s.equal("the batch", taken, want, err)
	}
	s.sharedItems(&store.Store{API: api, Table: s.Table, Now: table.Now}, &now)
	now = rec.Expires()
	s.is("write over an expired item", save(1), nil)
	s.expressions(api)
}

// sharedItems checks the warning and the shared read of a storm. It moves the table's clock on by a second.
func (s suite) sharedItems(table *store.Store, now *time.Time) {
	a, b := storm.Warning{InstanceID: "a", Offering: "large", At: *now}, storm.Warning{InstanceID: "b", Offering: "small", At: *now}
	for n, w := range []storm.Warning{a, b, a} {
		before, err := table.SwapWarning(s.ctx, s.Node, w)
		s.equal("whether a warning follows another, and repeats its offering", [2]bool{w.Follows(before), w.Repeats(before)}, [2]bool{n > 0, n > 1}, err)
	}
	counted, err := table.CountWarning(s.ctx)
	s.equal("the warnings of the minute", counted, 1, err)
	until, answer := now.Add(time.Second), sharedread.Answer{At: *now, Value: []byte("{}")}
	s.is("lease a read", table.LeaseRead(s.ctx, s.Node, "read", until), nil)
	s.is("lease it again", table.LeaseRead(s.ctx, s.Node, "read", until), retry.ErrConflict)
	s.is("store its answer", table.PutAnswer(s.ctx, s.Node, "read", answer), nil)
	got, err := table.Answers(s.ctx, s.Node)
	answer.LeasedUntil = time.UnixMilli(until.UnixMilli())
	s.equal("the answer and its lease", got, map[string]sharedread.Answer{"read": answer}, err)
	*now = until
	s.is("lease it after that", table.LeaseRead(s.ctx, s.Node, "read", until.Add(time.Second)), nil)
}

func (s suite) expressions(api *dynamodb.Client) {
	type item = map[string]types.AttributeValue
	key := func(sk string) item {
		return item{"pk": &types.AttributeValueMemberS{Value: "contract#" + s.Node}, "sk": &types.AttributeValueMemberS{Value: sk}}
	}
	two := item{":two": &types.AttributeValueMemberN{Value: "2"}}
	update := func(expression string) (item, string) {
		out, err := api.UpdateItem(s.ctx, &dynamodb.UpdateItemInput{
			TableName: &s.Table, Key: key("a"), UpdateExpression: &expression, ExpressionAttributeValues: two, ReturnValues: types.ReturnValueAllNew,
		})
		if refused, ok := errors.AsType[smithy.APIError](err); ok {
			return nil, refused.ErrorCode()
		} else if err != nil {
			return nil, err.Error()
		}
		return out.Attributes, ""
	}
	update("ADD n :two SET other_n = :two")
	got, _ := update("SET n = n + :two REMOVE other_n")
	want := key("a")
	want["n"] = &types.AttributeValueMemberN{Value: "4"}
	s.equal("the updated item", got, want, nil)
	_, code := update("REMOVE n")
	s.equal("the error of an unused value", code, "ValidationException", nil)

	_, err := api.TransactWriteItems(s.ctx, &dynamodb.TransactWriteItemsInput{TransactItems: []types.TransactWriteItem{
		{Put: &types.Put{TableName: &s.Table, Item: key("b")}},
		{Delete: &types.Delete{TableName: &s.Table, Key: key("a"), ConditionExpression: new("n <= :two"), ExpressionAttributeValues: two}},
	}})
	cancelled, ok := errors.AsType[*types.TransactionCanceledException](err)
	s.equal("the transaction fails on its second write", ok && *cancelled.CancellationReasons[1].Code == "ConditionalCheckFailed", true, nil)
	out, err := api.GetItem(s.ctx, &dynamodb.GetItemInput{TableName: &s.Table, Key: key("b")})
	s.equal("its first is undone", err == nil && out.Item == nil, true, err)
}
