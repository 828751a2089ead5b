package store

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"maps"
	"sync"

	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
)

// A record is written whole each time, and its workloads would be most of each write. From
// packFrom of them, the list is stored as gzipped JSON in DynamoDB's own notation, which keeps unknown fields.
const (
	plainName, packedName = "workloads", "workloadsGzip"
	packFrom              = 4
)

// pack replaces an item's list of workloads by its packed form, if it is long.
func pack(it item) error {
	list := elements(it[plainName])
	if len(list) < packFrom {
		return nil
	}
	plain, err := attributevalue.MarshalListJSON(list)
	if err != nil {
		return err
	}
	packed, err := compress(plain)
	delete(it, plainName)
	it[packedName] = &types.AttributeValueMemberB{Value: packed}
	return err
}

// unpacked undoes pack, in a copy.
func unpacked(it item) (item, error) {
	packed, ok := it[packedName].(*types.AttributeValueMemberB)
	if !ok {
		return it, nil
	}
	plain, err := decompress(bytes.NewReader(packed.Value))
	if err != nil {
		return nil, err
	}
	list, err := attributevalue.UnmarshalListJSON(plain)
	it = maps.Clone(it)
	delete(it, packedName)
	it[plainName] = &types.AttributeValueMemberL{Value: list}
	return it, err
}

// A new gzip.Writer takes a megabyte, which costs more than compressing a record.
var writers = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

func compress(plain []byte) ([]byte, error) {
	var packed bytes.Buffer
	w, _ := writers.Get().(*gzip.Writer)
	defer writers.Put(w)
	w.Reset(&packed)
	_, err := w.Write(plain)
	err = errors.Join(err, w.Close())
	return packed.Bytes(), err
}

func decompress(packed io.Reader) ([]byte, error) {
	r, err := gzip.NewReader(packed)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}
