// Package capacity answers what EC2 can launch now, and where. It reads the
// catalog that a Drover stack keeps, and marks: notes that some capacity should
// not be tried for a while. Any launcher can ask, and add marks of its own.
//
// This package and store.NewCapacityClient are Drover's public Go API.
package capacity

import (
	"errors"
	"fmt"
	"regexp"
	"sync"
	"time"
)

// Market is how an instance is bought.
type Market string

// The markets. Marks on one say nothing about the other.
const (
	Spot     Market = "spot"
	OnDemand Market = "on-demand"
)

const (
	// DefaultLifetime is how long a mark lasts. Marking again never extends it:
	// otherwise a refusal caused by the mark could renew it for ever.
	DefaultLifetime = 10 * time.Minute
	// MaxLifetime keeps a forgotten mark from hiding capacity for good.
	MaxLifetime = 7 * 24 * time.Hour
)

// ReasonSpotInterruption is the reason of the mark that a spot warning leaves.
const ReasonSpotInterruption = "SpotInterruption"

// The reasons of the marks that a launch leaves when EC2 has no capacity for it.
const (
	ReasonInsufficientCapacity  = "InsufficientInstanceCapacity"
	ReasonUnfulfillableCapacity = "UnfulfillableCapacity"
)

// ErrInvalid means that a scope or a query is wrong, whatever the catalog holds.
var ErrInvalid = errors.New("invalid")

// Scope is the capacity that a mark covers. An empty field means any. A scope is
// resolved when it is read, so a zone's mark covers a subnet that appears later.
type Scope struct {
	InstanceType string `json:"instanceType"`
	Market       Market `json:"market"`
	Zone         string `json:"zone"`
	Subnet       string `json:"subnet"`
}

// These take a millisecond to compile, which a cold start can do without.
var (
	typeName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-z0-9-]{1,40}\.[a-z0-9-]{1,40}$`) })
	zoneName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-z]{2,4}(-[a-z0-9]{1,20}){2,6}$`) })
	subnetID = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^subnet-[0-9a-f]{1,32}$`) })
)

func checkField(field, value string, valid bool, example string) error {
	if value == "" || valid {
		return nil
	}
	return fmt.Errorf("%w %s: %.64q is not like %s", ErrInvalid, field, value, example)
}

func (s Scope) checkFields() error {
	return errors.Join(
		checkField("instanceType", s.InstanceType, typeName().MatchString(s.InstanceType), "m7i.large"),
		checkField("market", string(s.Market), s.Market == Spot || s.Market == OnDemand, "spot or on-demand"),
		checkField("zone", s.Zone, zoneName().MatchString(s.Zone), "us-east-1a"),
		checkField("subnet", s.Subnet, subnetID().MatchString(s.Subnet), "subnet-0123456789abcdef0"),
	)
}

// Validate reports every problem with the scope. Each is an ErrInvalid.
func (s Scope) Validate() error {
	switch {
	case s == Scope{}:
		return fmt.Errorf("%w scope: name an instance type, a market, a zone or a subnet", ErrInvalid)
	case s.Zone != "" && s.Subnet != "":
		return errors.Join(fmt.Errorf("%w scope: name a zone or a subnet, not both", ErrInvalid), s.checkFields())
	default:
		return s.checkFields()
	}
}

// Mark says that the capacity in its scope should not be tried until it expires.
type Mark struct {
	Scope
	Reason  string    `json:"reason"`
	Expires time.Time `json:"expires,omitzero"`
}

// Live reports whether the mark still holds at now.
func (m Mark) Live(now time.Time) bool { return now.Before(m.Expires) }
