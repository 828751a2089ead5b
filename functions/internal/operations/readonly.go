package operations

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/aws/smithy-go/middleware"

	"github.com/drover-fleet/drover/functions/internal/wire"
	"github.com/drover-fleet/drover/shared/store"
)

// readOnlyAlias is the name of ReconcilerReadOnly in template.yaml.
const readOnlyAlias = "read-only"

// invokedReadOnly reports whether the caller named the read-only alias. Lambda sets
// this ARN from the name that IAM has authorized, so no payload can change it.
func invokedReadOnly(ctx context.Context) bool {
	invocation, ok := lambdacontext.FromContext(ctx)
	return ok && strings.HasSuffix(invocation.InvokedFunctionArn, ":"+readOnlyAlias)
}

// readOnly returns a Base whose clients refuse to change anything. The alias has the
// reconciler's role, so IAM would not stop an action that wrote by mistake.
func readOnly(b *wire.Base) *wire.Base {
	r := *b
	r.AWS.APIOptions = append(slices.Clip(b.AWS.APIOptions), refuseAWSChanges)
	r.Transport = func(next http.RoundTripper) http.RoundTripper { return readingTransport{b.Transport(next)} }
	r.Table = store.New(r.AWS, b.Table.Table)
	return &r
}

var readingOperation = regexp.MustCompile(`^(BatchGet|Describe|Get|List|Query$|Scan$)`)

func refuseAWSChanges(stack *middleware.Stack) error {
	if !readingOperation.MatchString(stack.ID()) { // The SDK names each stack after its operation.
		return fmt.Errorf("a read-only request may not call %s", stack.ID())
	}
	return nil
}

// accessReviews takes a POST that only asks a question.
const accessReviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"

// readingTransport refuses each request to a cluster that could change it.
type readingTransport struct{ next http.RoundTripper }

func (t readingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodGet || (req.Method == http.MethodPost && req.URL.Path == accessReviews) {
		return t.next.RoundTrip(req)
	}
	if req.Body != nil {
		_ = req.Body.Close() // It is in memory.
	}
	return nil, fmt.Errorf("a read-only request may not %s %s", req.Method, req.URL.Path)
}
