package sharedread_test

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/drover-fleet/drover/shared/clock"
	"github.com/drover-fleet/drover/shared/retry"
	"github.com/drover-fleet/drover/shared/sharedread"
	"github.com/drover-fleet/drover/shared/sharedread/sharedreadtest"
)

const lease, patience = time.Second, 5 * time.Second

var errDown = errors.New("down")

// crowd has fifty functions ask, 30 ms apart, for an answer that began after they asked. An answer is the time of its read.
func crowd(t *testing.T, store *sharedreadtest.Store, fails func(read int32) error) (reads int32, errs []error) {
	var made atomic.Int32
	var all sync.WaitGroup
	errs = make([]error, 50)
	for n := range errs {
		all.Go(func() {
			since := time.Now()
			var got time.Time
			got, errs[n] = sharedread.Read[time.Time]{
				Of: sharedread.About(store, clock.System{}, "clock"), Name: "now", Lease: lease, Patience: patience,
				Good: func(_, at time.Time) bool { return !at.Before(since) },
				Ask: func(time.Time) (time.Time, error) {
					defer time.Sleep(200 * time.Millisecond)
					return time.Now(), fails(made.Add(1))
				},
			}.Get(t.Context())
			if errs[n] == nil && got.Before(since) {
				t.Errorf("a function that asked at %v got the answer of %v", since, got)
			}
		})
		time.Sleep(30 * time.Millisecond)
	}
	all.Wait()
	return made.Load(), errs
}

func TestManyFunctionsMakeFewReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if reads, errs := crowd(t, &sharedreadtest.Store{}, func(int32) error { return nil }); reads > 3 || errors.Join(errs...) != nil {
			t.Errorf("%d reads, and the errors %v", reads, errors.Join(errs...))
		}
	})
}

func TestAnotherFunctionReadsOnceTheLeaseOfAFailedReadHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, errs := crowd(t, &sharedreadtest.Store{}, func(read int32) error { return map[int32]error{1: errDown}[read] })
		if !errors.Is(errs[0], errDown) || errors.Join(errs[1:]...) != nil {
			t.Errorf("the errors are %v, want only the first function's own", errs)
		}
	})
}

func TestThoseWhoWaitForReadsThatKeepFailingAreThrottled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reads, errs := crowd(t, &sharedreadtest.Store{}, func(int32) error { return errDown })
		for _, err := range errs {
			if !errors.Is(err, errDown) && !errors.Is(err, retry.ErrThrottled) {
				t.Errorf("a function got %v", err)
			}
		}
		if reads > 8 {
			t.Errorf("%d reads, want at most one in each lease", reads)
		}
	})
}

func TestATableThatHangsIsGivenUpInASecond(t *testing.T) {
	for _, method := range []string{"Answers", "LeaseRead"} {
		synctest.Test(t, func(t *testing.T) {
			store := &sharedreadtest.Store{Fault: func(ctx context.Context, called string) error {
				if called == method {
					<-ctx.Done()
				}
				return ctx.Err()
			}}
			began := time.Now()
			_, err := sharedread.Read[int]{Of: sharedread.About(store, clock.System{}, "clock"), Lease: lease, Patience: patience}.Get(t.Context())
			if !errors.Is(err, sharedread.ErrUnshared) || time.Since(began) > time.Second {
				t.Errorf("with no answer to %s: %v after %s of virtual time", method, err, time.Since(began))
			}
		})
	}
}

func TestTheReadsOfASubjectShareALookUntilItsAnswersAreTooOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var looks atomic.Int32
		store := &sharedreadtest.Store{Fault: func(_ context.Context, method string) error {
			if method == "Answers" {
				looks.Add(1)
				time.Sleep(10 * time.Millisecond)
			}
			return nil
		}}
		subject := sharedread.About(store, clock.System{}, "web")
		play := func(stored string, want int32) {
			t.Helper()
			names := []string{"members", "instances"}
			for _, name := range names {
				_ = store.PutAnswer(t.Context(), "web", name, sharedread.Answer{At: time.Now(), Value: []byte(stored)})
			}
			var all sync.WaitGroup
			for _, name := range names {
				all.Go(func() {
					got, err := sharedread.Read[json.RawMessage]{
						Of: subject, Name: name, Lease: lease, Patience: patience,
						Good: func(_ json.RawMessage, at time.Time) bool { return time.Since(at) < 4*time.Second },
					}.Get(t.Context())
					if string(got) != stored || err != nil {
						t.Errorf("%s are %s, %v; want %s", name, got, err, stored)
					}
				})
			}
			if all.Wait(); looks.Load() != want {
				t.Errorf("%d looks at the table, want %d", looks.Load(), want)
			}
			time.Sleep(3 * time.Second)
		}
		play("1", 1)
		play("1", 1)
		play("2", 2)
	})
}
